// Colours of methods, regions and values.

// After Okabe and Ito, whose colours stay apart for colour-blind readers.
const PALETTE = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8c564b", "#7f3fbf"];
const NO_DATA = [0, 190, 160];
const LEVELS = 4096;
const methodsSeen = [];

const regionColour = (index) => PALETTE[(index + 1) % PALETTE.length];

function methodColour(method) {
  if (!methodsSeen.includes(method)) methodsSeen.push(method);
  return PALETTE[methodsSeen.indexOf(method) % PALETTE.length];
}

const srgbCurve = (linear) => (linear <= 0.0031308 ? 12.92 * linear : 1.055 * linear ** (1 / 2.4) - 0.055);
const colourTable = (colourAt) => Array.from({ length: LEVELS }, (_, level) => colourAt(level / (LEVELS - 1)));

function gradient(...stops) {
  return colourTable((share) => {
    const place = share * (stops.length - 1);
    const below = Math.min(Math.floor(place), stops.length - 2);
    return stops[below].map((value, channel) => value + (place - below) * (stops[below + 1][channel] - value));
  });
}

const LINEAR_GREY = gradient([0, 0, 0], [255, 255, 255]);
const SRGB_GREY = colourTable((share) => Array(3).fill(255 * srgbCurve(share)));
const BLUE_WHITE_RED = gradient([20, 60, 140], [90, 160, 210], [250, 250, 250], [235, 130, 90], [150, 15, 35]);
const BLACK_TO_YELLOW = gradient([0, 0, 5], [85, 15, 110], [190, 55, 85], [250, 140, 10], [252, 255, 165]);

// `channels` is one picture to colour by the scale's table, or a red, a green and a blue one.
function paint(canvas, channels, { table, low, high }) {
  const context = canvas.getContext("2d");
  const image = context.createImageData(canvas.width, canvas.height);
  const bytes = image.data.fill(255);
  const levelsPerUnit = (LEVELS - 1) / (high - low);
  for (let channel = 0; channel < 3; channel++) {
    const values = channels[channel % channels.length];
    const shades = Uint8ClampedArray.from(table, (colour) => colour[channel]);
    for (let pixel = 0; pixel < values.length; pixel++) {
      const level = clamp((values[pixel] - low) * levelsPerUnit + 0.5, 0, LEVELS - 1);
      bytes[4 * pixel + channel] = Number.isNaN(level) ? NO_DATA[channel] : shades[level | 0];
    }
  }
  context.putImageData(image, 0, 0);
}

function colourBar(scale) {
  const { low, high } = scale;
  const canvas = element("canvas", { width: 256, height: 1 });
  paint(canvas, [Float32Array.from({ length: 256 }, (_, step) => low + ((high - low) * step) / 255)], scale);
  const ticks = [low, (low + high) / 2, high].map((value) => element("span", {}, short(value, 2)));
  return element("div", { class: "colour-bar" }, canvas, element("div", {}, ...ticks));
}
