// The slice viewer. Volumes are slices first, and their axes run to the right, to the front or up.
const PLANES = ["Sagittal", "Coronal", "Axial"], ENDS = ["LR", "PA", "IS"];
const LAYERS = ["before", "after", "residual", "wipe", "sigma"];
const RESIDUAL_RANGE = 4; // in σ
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const figure = value => +value.toPrecision(4);

// Reads what `pack` in packing.py wrote.
async function unpack({ shape, step, smooth, data }) {
  const text = atob(data), packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const count = bytes.length / 2, levels = new Int16Array(count);
  for (let i = 0; i < count; i++) levels[i] = (bytes[i] | bytes[count + i] << 8) - 128 + (smooth && i ? levels[i - 1] : 0);
  const [, height, width] = shape;
  return { shape, levels, step, at: (z, y, x) => step * levels[(z * height + y) * width + x] };
}

// A picture's layers: for each, its value at a voxel of the picture's own grid, and its first window.
async function load(picture) {
  const entries = Object.entries(picture.arrays).map(async ([name, array]) => [name, await unpack(array)]);
  const { after, change, unit, sigma, marked } = Object.fromEntries(await Promise.all(entries));
  const { floor, window, map_stride: stride } = picture;
  const coarse = map => (z, y, x) => map.at(z / stride | 0, y / stride | 0, x / stride | 0), unitAt = coarse(unit);
  const residual = (z, y, x) => {
    const scale = unitAt(z, y, x);
    let difference = change.at(z, y, x);
    if (picture.circular) difference -= 2 * Math.PI * Math.round(difference / (2 * Math.PI));
    if (!scale || !(difference || after.at(z, y, x))) return 0; // a masked background
    return difference / scale - (floor.values[Math.round(after.at(z, y, x) / scale / floor.step)] ?? 0);
  };
  const layers = {
    before: { at: (z, y, x) => after.at(z, y, x) + change.at(z, y, x), window },
    after: { at: after.at, window },
    residual: { at: residual, window: [-RESIDUAL_RANGE, RESIDUAL_RANGE] },
    sigma: sigma && { at: coarse(sigma), window: [0, sigma.step * sigma.levels.reduce((a, b) => Math.max(a, b), 1)] },
  };
  return { ...picture, shape: after.shape, layers, marked };
}

// One plane, with its slider.
class Pane {
  constructor(viewer, axis) {
    const { anatomy, axes } = viewer.scan, order = anatomy ?? axes;
    Object.assign(this, { viewer, axis, name: anatomy ? PLANES[anatomy[axis]] : `Axis ${axes[axis]}` });
    [this.across, this.along] = [0, 1, 2].filter(other => other !== axis).sort((a, b) => order[a] - order[b]);
    this.down = anatomy ? -1 : 1; // without an orientation, rows run down as a picture's do
    this.element = Object.assign(document.createElement("div"), { className: "pane" });
    this.element.innerHTML = `<div class="frame"><canvas tabindex="0" role="img" aria-label="${this.name} slice"></canvas></div>
      <label>${this.name} <input type="range"><output aria-live="off"></output></label>`;
    [this.canvas, this.slider, this.output] = this.element.querySelectorAll("canvas, input, output");
    if (anatomy) {
      const letters = ENDS[anatomy[this.across]] + ENDS[anatomy[this.along]];
      ["left", "right", "bottom", "top"].forEach((side, at) =>
        this.canvas.insertAdjacentHTML("afterend", `<span class="side ${side}">${letters[at]}</span>`));
    }
    this.slider.addEventListener("input", () => viewer.place(axis, +this.slider.value));
    this.canvas.addEventListener("click", event => this.point(event));
    this.canvas.addEventListener("keydown", event => this.press(event));
    this.canvas.addEventListener("wheel", event => {
      if (document.activeElement !== this.canvas) return; // so that the page still scrolls
      event.preventDefault();
      viewer.step(axis, -Math.sign(event.deltaY));
    }, { passive: false });
  }

  point({ offsetX, offsetY }) {
    const pixel = new DOMPoint(offsetX * devicePixelRatio, offsetY * devicePixelRatio);
    const { x, y } = pixel.matrixTransform(this.transform.inverse());
    this.viewer.place(this.across, Math.floor(x));
    this.viewer.place(this.along, Math.floor(y));
    this.viewer.draw();
  }

  press(event) {
    const { across, along, axis, down } = this;
    const move = { ArrowLeft: [across, -1], ArrowRight: [across, 1], ArrowUp: [along, -down], ArrowDown: [along, down],
      PageUp: [axis, 1], PageDown: [axis, -1] }[event.key];
    if (!move || event.altKey) return;
    event.preventDefault();
    this.viewer.step(...move);
  }

  draw() {
    const { viewer, canvas, axis, across, along } = this, { picture, scan, fields } = viewer, at = viewer.position();
    Object.assign(this.slider, { max: picture.shape[axis] - 1, value: at[axis] });
    this.output.value = this.slider.ariaValueText = viewer.inFile(axis);
    const width = canvas.width = canvas.clientWidth * devicePixelRatio;
    const height = canvas.height = canvas.clientHeight * devicePixelRatio;
    const [columns, rows] = [across, along].map(a => picture.shape[a]);
    const [wide, tall] = [across, along].map(a => scan.voxel_size[a] * picture.stride[a]);
    const scale = 2 ** fields.zoom.value * Math.min(width / (columns * wide), height / (rows * tall));
    // Zooming closes in on the cross, but goes no further than the picture's rim.
    const middle = (index, count, seen) => seen < count ? clamp(index + 0.5, seen / 2, count - seen / 2) : count / 2;
    this.transform = new DOMMatrix().translate(width / 2, height / 2).scale(scale * wide, scale * tall * this.down)
      .translate(-middle(at[across], columns, width / scale / wide), -middle(at[along], rows, height / scale / tall));

    const context = canvas.getContext("2d"), wipe = fields.layer.value === "wipe";
    const paint = layer => {
      context.setTransform(this.transform);
      context.imageSmoothingEnabled = false;
      context.drawImage(this.slice(picture.layers[layer], at, columns, rows), 0, 0);
      context.resetTransform();
    };
    paint(wipe ? "after" : fields.layer.value);
    context.fillStyle = "#ffd54a";
    if (wipe) {
      const divide = width * fields.divide.value / 100;
      context.save();
      context.rect(0, 0, divide, height);
      context.clip();
      paint("before");
      context.restore();
      context.fillRect(divide, 0, 1, height);
    }
    if (!fields.marks.checked) return;
    this.outline(context, at);
    const { x, y } = new DOMPoint(at[across] + 0.5, at[along] + 0.5).matrixTransform(this.transform), arm = 8 * devicePixelRatio;
    for (const start of [-2 * arm, arm]) {
      context.fillRect(x + start, y - 1, arm, 2);
      context.fillRect(x - 1, y + start, 2, arm);
    }
  }

  slice(layer, at, columns, rows) {
    const [black, white] = this.viewer.window(layer), image = new ImageData(columns, rows), voxel = [...at];
    for (let row = 0, i = 0; row < rows; row++) {
      for (let column = 0; column < columns; column++, i += 4) {
        voxel[this.along] = row, voxel[this.across] = column;
        const value = layer.at(voxel[0], voxel[1], voxel[2]);
        image.data[i] = image.data[i + 1] = image.data[i + 2] = 255 * (value - black) / (white - black);
        image.data[i + 3] = 255;
      }
    }
    const canvas = new OffscreenCanvas(columns, rows);
    canvas.getContext("2d").putImageData(image, 0, 0);
    return canvas;
  }

  // The rim of the marked squares, which leaves what they hold to be seen.
  outline(context, at) {
    const { marked, origin, stride } = this.viewer.picture, { axis, across, along } = this;
    const sides = [1, this.viewer.scan.side, this.viewer.scan.side], square = [], path = new Path2D();
    square[axis] = Math.floor((origin[axis] + at[axis] * stride[axis]) / sides[axis]);
    const isMarked = (u, v) => {
      square[across] = u, square[along] = v;
      return square.every((index, a) => index >= 0 && index < marked.shape[a]) && marked.at(...square) > 0;
    };
    const corner = (u, v) => new DOMPoint(...[[u, across], [v, along]].map(([i, a]) => (i * sides[a] - origin[a]) / stride[a]))
      .matrixTransform(this.transform);
    const line = (from, to) => { path.moveTo(from.x, from.y); path.lineTo(to.x, to.y); };
    for (let u = 0; u <= marked.shape[across]; u++) {
      for (let v = 0; v <= marked.shape[along]; v++) {
        if (isMarked(u, v) !== isMarked(u - 1, v)) line(corner(u, v), corner(u, v + 1));
        if (isMarked(u, v) !== isMarked(u, v - 1)) line(corner(u, v), corner(u + 1, v));
      }
    }
    Object.assign(context, { strokeStyle: "#ff3b30", lineWidth: 2 * devicePixelRatio }).stroke(path);
  }
}

class Viewer {
  constructor(section) {
    const form = this.form = section.querySelector(".viewer"), fields = this.fields = form.elements;
    const scan = this.scan = JSON.parse(form.querySelector("script").textContent);
    this.cross = scan.shape.map(size => size >> 1); // on the scan's grid, so that it stays put between pictures
    this.windows = {};
    this.panes = (scan.shape[0] > 1 ? [0, 1, 2] : [0]).map(axis => new Pane(this, axis));
    for (const { element, axis, name } of this.panes) {
      form.querySelector(".panes").append(element);
      form.querySelector(".planes").insertAdjacentHTML("beforeend",
        `<label><input type="radio" name="plane" value="${axis}"${axis ? "" : " checked"}>${name}</label>`);
    }
    form.addEventListener("input", ({ target }) => {
      if (target === fields.black || target === fields.white) this.windows[this.kind] = [+fields.black.value, +fields.white.value];
      target === fields.picture ? this.show() : this.draw();
    });
    form.addEventListener("submit", event => event.preventDefault());
    form.addEventListener("keydown", event => this.press(event));
    fields.restore.addEventListener("click", () => { this.windows = {}; fields.zoom.value = 0; this.draw(); });
    section.addEventListener("click", ({ target }) => target.dataset.picture && this.visit(target.dataset));
    new ResizeObserver(() => this.draw()).observe(form);
    // An input may hold many scans, so each is unpacked only when it comes into sight.
    new IntersectionObserver((entries, observer) => {
      if (entries.some(entry => entry.isIntersecting)) { observer.disconnect(); this.show(); }
    }).observe(section);
  }

  async show() {
    const index = this.fields.picture.selectedIndex;
    this.form.ariaBusy = true;
    const picture = await load(this.scan.pictures[index]);
    if (index !== this.fields.picture.selectedIndex) return; // another was chosen meanwhile
    this.picture = picture;
    this.draw();
    this.form.ariaBusy = false;
  }

  async visit({ picture, voxel }) {
    const { fields } = this;
    fields.picture.selectedIndex = +picture;
    if (voxel) {
      this.cross = voxel.split(",").map(Number);
      fields.layer.value = "residual", fields.plane.value = 0, fields.zoom.value = 1, fields.marks.checked = true;
    }
    await this.show();
    this.form.scrollIntoView();
    this.form.querySelector(".large canvas").focus({ preventScroll: true });
  }

  press(event) {
    const { fields } = this, layer = LAYERS[event.key - 1];
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (layer) fields.layer.value = layer;
    else if (event.key === "+" || event.key === "=") fields.zoom.stepUp();
    else if (event.key === "-") fields.zoom.stepDown();
    else return;
    this.draw();
  }

  // The cross on the picture's grid, which may be thinned or only a part.
  position() {
    const { origin, stride, shape } = this.picture;
    return this.cross.map((index, a) => clamp(Math.round((index - origin[a]) / stride[a]), 0, shape[a] - 1));
  }

  place(axis, index) {
    const { origin, stride, shape } = this.picture;
    this.cross[axis] = origin[axis] + stride[axis] * clamp(index, 0, shape[axis] - 1);
  }

  step(axis, by) {
    this.place(axis, this.position()[axis] + by);
    this.draw();
  }

  inFile(axis) {
    const { scan, picture } = this, index = picture.origin[axis] + picture.stride[axis] * this.position()[axis];
    return scan.directions[scan.axes[axis]] < 0 ? scan.shape[axis] - 1 - index : index;
  }

  // Before and after share a window, so that a flip shows only what changed.
  get kind() {
    return ["residual", "sigma"].includes(this.fields.layer.value) ? this.fields.layer.value : "image";
  }

  window({ window: [low, high] }) {
    const black = +this.fields.black.value, white = Math.max(this.fields.white.value, black + 0.5);
    return [black, white].map(percent => low + (high - low) * percent / 100);
  }

  draw() {
    const { fields, picture, scan } = this;
    if (!picture) return;
    const { layers, stride } = picture, at = this.position();
    this.form.querySelector("[value=sigma]").disabled = !layers.sigma;
    if (fields.layer.value === "sigma" && !layers.sigma) fields.layer.value = "after";
    fields.divide.parentNode.hidden = fields.layer.value !== "wipe";
    [fields.black.value, fields.white.value] = this.windows[this.kind] ?? [0, 100];
    for (const pane of this.panes) pane.element.classList.toggle("large", pane.axis === +fields.plane.value);
    for (const pane of this.panes) pane.draw();
    const inFileOrder = values => [0, 1, 2].map(axis => values(scan.axes.indexOf(axis)));
    const [black, white] = this.window(layers[fields.layer.value] ?? layers.after).map(figure);
    fields.readout.value = `Voxel ${inFileOrder(axis => this.inFile(axis)).join(", ")}: about ${figure(layers.before.at(...at))} before`
      + ` and ${figure(layers.after.at(...at))} after. Window ${black} to ${white}${this.kind === "residual" && (layers.sigma || picture.circular) ? "σ" : ""}.`
      + (picture.circular ? " The phase is in radians, and is noisier where the signal is weak." : "")
      + (fields.layer.value === "wipe" ? " Before is left of the line." : "")
      + (Math.max(...stride) > 1 ? ` To fit the page, this picture has one voxel in every ${inFileOrder(axis => stride[axis]).join(" × ")}.` : "");
  }
}

document.querySelectorAll("section").forEach(section => new Viewer(section));
