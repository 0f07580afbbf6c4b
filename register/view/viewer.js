// Brings each viewer of `viewer.py` to life. The controls hold the state; a change redraws.

const TYPES = { u1: Uint8Array, i2: Int16Array, u2: Uint16Array, u4: Uint32Array };
const PLAY_SECONDS = 3;

function unpackedLayers({ layers, buffers }) {
  const decoded = buffers.map((text) => {
    const characters = atob(text), bytes = new Uint8Array(characters.length);
    for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
    return bytes.buffer;
  });
  const array = (packed) => packed && new TYPES[packed.type](decoded[packed.buffer]);
  const lengths = (packed) => new Float32Array(array(packed)).map((value) => value * packed.scale);
  return layers.map((layer) => ({
    ...layer,
    points: lengths(layer.points),
    cells: array(layer.cells),
    colours: layer.colours.map(array),
    plain: new Uint8Array(array(layer.points).length).map((_, i) => layer.colour[i % 3]),
    motions: layer.motions.map((motion) => ({ ...motion, offsets: motion.offsets.map(lengths) })),
  }));
}

function pointsAt(layer, setting) {
  const points = layer.points.slice();
  for (const { slider, stops, offsets } of layer.motions) {
    const k = Math.max(1, stops.findIndex((stop) => stop >= setting[slider]));
    const share = (setting[slider] - stops[k - 1]) / (stops[k] - stops[k - 1]);
    const [from, to] = offsets.slice(k - 1);
    for (let i = 0; i < points.length; i++) points[i] += from[i] + share * (to[i] - from[i]);
  }
  return points;
}

function existsAt(layer, setting) {
  return layer.motions.every(({ slider, stops }) => stops[0] <= setting[slider] && setting[slider] <= stops.at(-1));
}

/** Make a button run a slider to its end, and pause it. */
function playable(button, handle, changed) {
  const [low, high] = [+handle.min, +handle.max];
  let request = null;
  const pause = () => {
    cancelAnimationFrame(request);
    [request, button.textContent] = [null, "Play"];
  };
  handle.addEventListener("input", pause);
  button.onclick = () => {
    if (request) return pause();
    const [from, started] = [+handle.value < high ? +handle.value : low, performance.now()];
    const advance = () => {
      const value = from + ((high - low) * (performance.now() - started)) / (1000 * PLAY_SECONDS);
      handle.value = Math.min(value, high);
      changed();
      if (value < high) request = requestAnimationFrame(advance);
      else pause();
    };
    button.textContent = "Pause";
    advance();
  };
}

class Viewer {
  constructor(root) {
    const scene = JSON.parse(root.querySelector("script").textContent);
    Object.assign(this, { root, scene, canvas: root.querySelector("canvas"), layers: unpackedLayers(scene) });
    // The buffer is kept so that the picture can be printed and copied.
    const gl = this.canvas.getContext("webgl2", { preserveDrawingBuffer: true });
    const changed = () => (this.request ??= requestAnimationFrame(() => this.draw()));
    const start = () => {
      this.painter = gl ? new Painter(gl, scene.flat) : new Raster(this.canvas.getContext("2d"), scene.flat);
      this.uploads = scene.panels.map(() => new Map());
      changed();
    };
    start();
    this.canvas.addEventListener("webglcontextlost", (event) => event.preventDefault());
    this.canvas.addEventListener("webglcontextrestored", start);
    this.orbit = new Orbit(this.canvas, scene.flat, changed);
    for (const row of this.all(".slider")) playable(row.firstChild, row.querySelector("input"), changed);
    root.querySelector(".reset").onclick = () => this.orbit.reset();
    root.oninput = changed;
    new ResizeObserver(changed).observe(this.canvas);
  }

  all(selector) {
    return [...this.root.querySelectorAll(selector)];
  }

  /** Read the controls, and bring their labels up to date. */
  choices() {
    const values = this.all(".slider input").map((handle) => +handle.value);
    const colouring = this.root.querySelector("select")?.selectedIndex;
    this.all("output").forEach((output, k) => (output.value = values[k].toFixed(2)));
    this.all(".bar").forEach((bar, k) => (bar.hidden = k !== colouring));
    const setting = Object.fromEntries(this.scene.sliders.map((name, k) => [name, values[k]]));
    return { setting, colouring, shown: this.all(".switches :checked").map((box) => box.name) };
  }

  /** Return what one panel shows. Only what has changed since the last time is uploaded. */
  meshes(panel, uploads, choices) {
    const setting = { ...choices.setting, ...panel.fixed };
    const wanted = ({ name }) => choices.shown.includes(name) && !panel.without.includes(name);
    return this.layers.filter((layer) => wanted(layer) && existsAt(layer, setting)).map((layer) => {
      const colours = (!panel.plain && layer.colours[choices.colouring]) || layer.plain;
      const pose = layer.motions.map(({ slider }) => setting[slider]).join();
      const last = uploads.get(layer);
      if (last?.pose === pose && last.colours === colours) return last.mesh;
      const mesh = this.painter.upload(layer, pointsAt(layer, setting), colours, last?.mesh);
      mesh.checks = colours === layer.plain ? 0 : layer.checks[choices.colouring];
      uploads.set(layer, { mesh, pose, colours });
      return mesh;
    });
  }

  draw() {
    const { canvas, scene, orbit, painter } = this, density = Math.max(devicePixelRatio, painter.leastDensity);
    const whole = canvas.getBoundingClientRect(), choices = this.choices();
    const boxes = this.all(".panel").map((panel) => panel.getBoundingClientRect());
    if (!whole.width) return void (this.request = null);  // hidden, as in a folded notebook cell
    const [width, height] = [whole.width, whole.height].map((length) => Math.round(length * density));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const fitting = Math.min(boxes[0].width / scene.extent[0], (boxes[0].height - 24) / scene.extent[1]) / 2;
    const bold = Math.sqrt((Math.min(boxes[0].width, boxes[0].height) / 500) * Math.min(orbit.zoom, 6));
    orbit.pixels = fitting * orbit.zoom;
    painter.clear();
    boxes.forEach((box, k) => {
      const place = [box.left - whole.left, whole.bottom - box.bottom, box.width, box.height];
      const meshes = this.meshes(scene.panels[k], this.uploads[k], choices);
      painter.paint(meshes, place.map((x) => Math.round(x * density)), orbit, orbit.pixels * density, bold * density);
    });
    this.drawRuler(orbit.pixels / scene.radius);
    this.request = null;
  }

  drawRuler(pixelsPerUnit) {
    const longest = 100 / pixelsPerUnit, decade = 10 ** Math.floor(Math.log10(longest));
    const length = decade * [5, 2, 1].find((digit) => digit * decade <= longest);
    const ruler = this.root.querySelector(".ruler");
    ruler.style.width = `${length * pixelsPerUnit}px`;
    ruler.textContent = +length.toPrecision(1);
  }
}

for (const root of document.querySelectorAll(".viewer")) new Viewer(root);
