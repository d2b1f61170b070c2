// What the mouse, a finger and the keyboard do on a picture.

const DRAG_PX = 5; // a shorter move is a click
const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const ZOOM_KEYS = { "+": 2, "=": 2, "-": 0.5 };

// A point of the scene stays where it is on the screen; by default, the chosen pixel.
function zoomBy(factor, point = { row: choice.state.row + 0.5, col: choice.state.col + 0.5 }) {
  const { top, left, zoom: before } = choice.state;
  const zoom = Number(clamp(before * factor, 1, MOST_ZOOM).toPrecision(3));
  const shrink = before / zoom;
  choice.change({ zoom, top: point.row - (point.row - top) * shrink, left: point.col - (point.col - left) * shrink });
}

// Chooses a pixel, and moves a zoomed picture as little as brings it into sight.
function goToPixel(row, col) {
  const { scene, zoom, top, left } = choice.state;
  const [, rows, cols] = caseNamed(scene).shape;
  choice.change({ row, col, top: clamp(top, row + 1 - rows / zoom, row), left: clamp(left, col + 1 - cols / zoom, col) });
}

function pointUnder(event, sheet, [, rows, cols]) {
  const box = sheet.getBoundingClientRect();
  return { row: ((event.clientY - box.top) / box.height) * rows, col: ((event.clientX - box.left) / box.width) * cols };
}

function regionBetween(first, second, [, rows, cols]) {
  const ends = (axis, count) => [first, second].map((point) => clamp(Math.floor(point[axis]), 0, count - 1));
  const [down, across] = [ends("row", rows), ends("col", cols)];
  return { top: Math.min(...down), bottom: Math.max(...down) + 1, left: Math.min(...across), right: Math.max(...across) + 1 };
}

// `showDraft` outlines the region that is being drawn, or nothing when it is given null.
function followDrag(down, frame, shape, showDraft) {
  const sheet = frame.firstChild;
  const start = pointUnder(down, sheet, shape);
  let draft = null;
  frame.setPointerCapture(down.pointerId);
  frame.onpointermove = (move) => {
    const now = pointUnder(move, sheet, shape);
    if (down.shiftKey) {
      choice.change({ top: choice.state.top + start.row - now.row, left: choice.state.left + start.col - now.col });
    } else if (draft || Math.hypot(move.clientX - down.clientX, move.clientY - down.clientY) >= DRAG_PX) {
      showDraft((draft = regionBetween(start, now, shape)));
    }
  };
  frame.onpointerup = frame.onpointercancel = (up) => {
    frame.onpointermove = frame.onpointerup = frame.onpointercancel = null;
    showDraft(null);
    if (up.type === "pointercancel" || down.shiftKey) return;
    choice.change(draft ? { regions: [...choice.state.regions, regionText(draft)] } : start);
  };
}

function listenOnPicture(frame, shape, showDraft) {
  frame.onpointerdown = (event) => {
    if (event.button === 0) followDrag(event, frame, shape, showDraft);
  };
  frame.onwheel = (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    zoomBy(event.deltaY < 0 ? 1.25 : 0.8, pointUnder(event, frame.firstChild, shape));
  };
  frame.onkeydown = (event) => {
    if (event.ctrlKey || event.altKey || event.metaKey) return;
    if (event.key in ARROWS) {
      const [down, across] = ARROWS[event.key].map((step) => (event.shiftKey ? 10 * step : step));
      goToPixel(choice.state.row + down, choice.state.col + across);
    } else if (event.key in ZOOM_KEYS) {
      zoomBy(ZOOM_KEYS[event.key]);
    } else {
      return;
    }
    event.preventDefault();
  };
}
