// An orthographic camera that follows the mouse, fingers and arrow keys.

const ARROWS = { ArrowLeft: [-20, 0], ArrowRight: [20, 0], ArrowUp: [0, -20], ArrowDown: [0, 20] };

class Orbit {
  constructor(canvas, flat, changed) {
    Object.assign(this, { flat, changed, pointers: new Map(), pixels: 1 });  // pixels: to a unit
    this.reset();
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.pointers.set(event.pointerId, event);
    };
    canvas.onpointerup = canvas.onpointercancel = (event) => this.pointers.delete(event.pointerId);
    canvas.onpointermove = (event) => this.follow(event);
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.onwheel = (event) => {
      // Until the picture is clicked, the wheel scrolls the page. A trackpad's pinch sets ctrlKey.
      if (document.activeElement !== canvas && !event.ctrlKey) return;
      event.preventDefault();
      this.magnify(Math.exp(-Math.max(-30, Math.min(30, event.deltaY)) / 200));
    };
    canvas.onkeydown = (event) => {
      if (event.key in ARROWS) this.drag(...ARROWS[event.key], event.shiftKey);
      else if ("+-".includes(event.key)) this.magnify(event.key === "+" ? 1.2 : 1 / 1.2);
      else return;
      event.preventDefault();
    };
  }

  reset() {
    Object.assign(this, { turn: [[1, 0, 0], [0, 1, 0], [0, 0, 1]], shift: [0, 0], zoom: 1 });
    this.changed();
  }

  follow(event) {
    const last = this.pointers.get(event.pointerId);
    if (!last) return;
    this.pointers.set(event.pointerId, event);
    const other = [...this.pointers.values()].find((pointer) => pointer !== event);
    const [dx, dy] = [event.clientX - last.clientX, event.clientY - last.clientY];
    if (!other) return this.drag(dx, dy, event.shiftKey || event.buttons > 1);
    const gap = (pointer) => Math.hypot(pointer.clientX - other.clientX, pointer.clientY - other.clientY) || 1;
    this.drag(dx / 2, dy / 2, true);
    this.magnify(gap(event) / gap(last));
  }

  drag(dx, dy, slide) {
    if (slide || this.flat) {
      this.shift = [this.shift[0] + dx / this.pixels, this.shift[1] - dy / this.pixels];
    } else {
      this.rotate(0, dx / 150);
      this.rotate(1, -dy / 150);
    }
    this.changed();
  }

  /** Swing the near side towards one of the screen's axes. */
  rotate(axis, angle) {
    const [a, b, cos, sin] = [this.turn[axis], this.turn[2], Math.cos(angle), Math.sin(angle)];
    this.turn[axis] = a.map((value, k) => cos * value + sin * b[k]);
    this.turn[2] = a.map((value, k) => cos * b[k] - sin * value);
  }

  magnify(factor) {
    this.zoom = Math.max(0.2, Math.min(100, this.zoom * factor));
    this.changed();
  }
}
