// Reads what packing.py wrote. A cube stays a basis and its coefficients, from which any band,
// spectrum or colour is a weighted sum.

async function inflate(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).arrayBuffer();
}

// Adds each pixel's surprise to what the pixels above and to the left of it predict.
function readPlane(bytes, cols, exponents) {
  const pixels = exponents.length;
  const known = new Int32Array(pixels);
  for (let pixel = 0, col = 0; pixel < pixels; pixel++, col = col + 1 === cols ? 0 : col + 1) {
    let unsigned = 0;
    for (let at = pixel, shift = 0; at < bytes.length; at += pixels, shift += 8) unsigned |= bytes[at] << shift;
    const surprise = (unsigned >>> 1) ^ -(unsigned & 1);
    const neighbours = (col ? known[pixel - 1] : 0) + (pixel >= cols ? known[pixel - cols] : 0);
    const exponent = exponents[pixel];
    known[pixel] = (((neighbours + (1 << exponent)) >> (exponent + 1)) + surprise) << exponent;
  }
  return known;
}

class Cube {
  static async unpack(packed) {
    const cube = new Cube();
    [cube.bands, cube.rows, cube.cols] = packed.shape;
    cube.pixels = cube.rows * cube.cols;
    cube.error = packed.error;
    cube.top = packed.top;
    cube.unit = packed.unit;
    cube.basis = new Float32Array(await inflate(packed.basis));
    cube.missing = packed.missing && new Uint8Array(await inflate(packed.missing));

    const bytes = new Uint8Array(await inflate(packed.planes));
    let end = 0;
    const [exponentBytes, ...planeBytes] = packed.bytes_per_value.map((count) =>
      bytes.subarray(end, (end += count * cube.pixels)),
    );
    const exponents = readPlane(exponentBytes, cube.cols, new Int32Array(cube.pixels));
    cube.planes = planeBytes.map((plane) => readPlane(plane, cube.cols, exponents));
    return cube;
  }

  // How much of each plane is in this band.
  weightsOf(band) {
    return this.planes.map((_, axis) => this.unit * this.basis[band * this.planes.length + axis]);
  }

  isMissing(band, pixel) {
    const bit = band * this.pixels + pixel;
    return Boolean(this.missing && (this.missing[bit >> 3] >> (7 - (bit & 7))) & 1);
  }

  sumOfPlanes(weights) {
    const sum = new Float32Array(this.pixels);
    this.planes.forEach((plane, axis) => {
      const weight = weights[axis];
      for (let pixel = 0; pixel < sum.length; pixel++) sum[pixel] += weight * plane[pixel];
    });
    return sum;
  }

  band(band) {
    const values = this.sumOfPlanes(this.weightsOf(band));
    return this.missing ? values.map((value, pixel) => (this.isMissing(band, pixel) ? NaN : value)) : values;
  }

  sumOfBands(bandWeights) {
    const weights = this.planes.map(() => 0);
    bandWeights.forEach((share, band) => {
      this.weightsOf(band).forEach((weight, axis) => (weights[axis] += share * weight));
    });
    return this.sumOfPlanes(weights);
  }

  // Over the region's pixels that have data; null in a band where none has.
  meanSpectrum({ top, bottom, left, right }) {
    const pixels = [];
    for (let row = top; row < bottom; row++) {
      for (let col = left; col < right; col++) pixels.push(row * this.cols + col);
    }
    const sums = this.planes.map((plane) => pixels.reduce((sum, pixel) => sum + plane[pixel], 0));
    return Array.from({ length: this.bands }, (_, band) => {
      // Missing values were packed as zeros, so they add nothing to the sum.
      const count = this.missing ? pixels.filter((pixel) => !this.isMissing(band, pixel)).length : pixels.length;
      return count ? this.weightsOf(band).reduce((sum, weight, axis) => sum + weight * sums[axis], 0) / count : null;
    });
  }
}

// A case's panels, with cubes in place of keys. Only one case is ever unpacked at a time.
async function unpackPanels(panels) {
  const cubes = new Map();
  const unpacked = [];
  for (const panel of panels) {
    const copy = { ...panel };
    for (const part of ["values", "truth", "std", "residual"].filter((name) => panel[name])) {
      const key = panel[part];
      if (!cubes.has(key)) cubes.set(key, await Cube.unpack(stored(`array-${key}`)));
      copy[part] = cubes.get(key);
    }
    unpacked.push(copy);
  }
  return unpacked;
}
