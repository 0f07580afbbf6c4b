// Draws layers with WebGL 2: triangles as lit surfaces, and segments and dots as round strokes.

const COMMON = `#version 300 es
precision highp float;
uniform mat3 turn;
uniform vec2 shift, zoom, pixel;  // pixel: its size in clip space
uniform float ghost, relief, width, setback, checks;
const vec3 KEY = normalize(vec3(-0.45, 0.6, 0.75));

vec4 project(vec3 p) { return vec4((p.xy + shift) * zoom, (setback - p.z) / 8.0, 1); }

vec3 lit(vec3 colour, vec3 n) {
  float light = 0.38 + 0.46 * max(dot(n, KEY), 0.0) + 0.25 * n.z;
  float gleam = 0.1 * pow(max(dot(n, normalize(KEY + vec3(0, 0, 1))), 0.0), 40.0);
  return mix(colour, colour * light + gleam, relief);
}
`;

const SURFACE = [
  `layout(location = 0) in vec3 point;
  layout(location = 1) in vec3 normal;
  layout(location = 2) in vec3 colour;
  layout(location = 3) in vec3 rest;
  out vec3 p, smoothed, tint, cube;
  void main() {
    p = turn * point;
    smoothed = turn * normal;
    tint = colour;
    cube = checks > 0.0 ? rest / checks : vec3(0.5);
    gl_Position = project(p);
  }`,
  `in vec3 p, smoothed, tint, cube;
  out vec4 result;
  void main() {
    // The face's own normal takes over at creases, and where the winding is inconsistent.
    vec3 face = normalize(cross(normalize(dFdx(p)), normalize(dFdy(p))));
    float agreement = dot(face, smoothed);
    float trust = smoothstep(0.55, 0.8, abs(agreement));
    vec3 n = normalize(mix(face, sign(agreement) * smoothed, trust));
    // Dark bands across each axis of the resting shape weave a plaid, which moves with it.
    vec3 sides = clamp(sin(3.14159 * cube) / (2.0 * fwidth(cube) + 1e-6), -1.0, 1.0);
    vec3 colour = tint * (0.79 + 0.07 * (sides.x + sides.y + sides.z));
    result = vec4(lit(colour, n), mix(1.0, 0.3 + 0.5 * pow(1.0 - min(abs(n.z), 1.0), 2.0), ghost));
  }`,
];

const STROKE = [
  `layout(location = 0) in vec3 start;
  layout(location = 1) in vec3 end;
  layout(location = 2) in vec3 startColour;
  layout(location = 3) in vec3 endColour;
  out vec3 tint;
  out vec2 place, along;  // in pixels from the start
  out float depth;
  void main() {
    bool atEnd = gl_VertexID > 1;
    vec3 p = turn * (atEnd ? end : start);
    along = (turn * (end - start)).xy * zoom / pixel;
    vec2 forward = length(along) > 1e-3 ? normalize(along) : vec2(1, 0);
    vec2 side = vec2(-forward.y, forward.x) * (gl_VertexID % 2 == 0 ? 1.0 : -1.0);
    vec2 corner = ((atEnd ? forward : -forward) + side) * (width / 2.0 + 0.5);
    place = corner + (atEnd ? along : vec2(0));
    tint = atEnd ? endColour : startColour;
    depth = p.z;
    gl_Position = project(p) + vec4(corner * pixel, -width * pixel.x / zoom.x / 8.0, 0);
  }`,
  `in vec3 tint;
  in vec2 place, along;
  in float depth;
  out vec4 result;
  void main() {
    vec2 off = place - along * clamp(dot(place, along) / max(dot(along, along), 1e-6), 0.0, 1.0);
    float cover = min(width / 2.0 + 0.5 - length(off), 1.0);
    if (cover < 0.1) discard;
    off /= width / 2.0 + 0.5;
    vec3 colour = lit(tint, vec3(off, sqrt(max(1.0 - dot(off, off), 0.0))));
    float haze = mix(0.45 * ghost, clamp(0.1 - 0.5 * depth, 0.0, 0.5), relief);
    result = vec4(mix(colour, vec3(1), haze), cover * mix(1.0, 0.5, ghost * relief));
  }`,
];

/** Unit normals at the vertices, from those of their triangles, weighted by area. */
function vertexNormals(p, cells) {
  const normals = new Float32Array(p.length);
  for (let t = 0; t < cells.length; t += 3) {
    const a = 3 * cells[t], b = 3 * cells[t + 1], c = 3 * cells[t + 2];
    for (let k = 0; k < 3; k++) {
      const i = (k + 1) % 3, j = (k + 2) % 3;
      const part = (p[b + i] - p[a + i]) * (p[c + j] - p[a + j]) - (p[b + j] - p[a + j]) * (p[c + i] - p[a + i]);
      normals[a + k] += part;
      normals[b + k] += part;
      normals[c + k] += part;
    }
  }
  for (let v = 0; v < p.length; v += 3) {
    const length = Math.sqrt(normals[v] ** 2 + normals[v + 1] ** 2 + normals[v + 2] ** 2) || 1;
    for (let k = 0; k < 3; k++) normals[v + k] /= length;
  }
  return normals;
}

/** The rows of (N, 3) `values` at one corner of each cell. */
function atCorner(values, { cells, corners }, corner) {
  const rows = new values.constructor((3 * cells.length) / corners);
  for (let i = 0; i < rows.length; i++) rows[i] = values[3 * cells[corners * ((i / 3) | 0) + corner] + (i % 3)];
  return rows;
}

/** Meshes as they are drawn, each with whether it is translucent, which a lone ghost is not. */
function inOrder(meshes, flat) {
  const alone = meshes.every((mesh) => mesh.layer.ghost);
  // In depth, ghosts are blended over the rest. On the flat, they lie beneath it.
  const order = (a, b) => (a.layer.ghost - b.layer.ghost) * (flat ? -1 : 1);
  return [...meshes].sort(order).map((mesh) => [mesh, mesh.layer.ghost && !alone]);
}

class Painter {
  constructor(gl, flat) {
    Object.assign(this, { gl, flat, leastDensity: 1 });
    [this.surface, this.stroke] = [SURFACE, STROKE].map((sources) => this.link(sources));
    if (!flat) gl.enable(gl.DEPTH_TEST);
    gl.depthFunc(gl.LEQUAL);
    gl.enable(gl.BLEND);
    gl.blendFuncSeparate(gl.SRC_ALPHA, gl.ONE_MINUS_SRC_ALPHA, gl.ZERO, gl.ONE);
    gl.clearColor(1, 1, 1, 1);
  }

  link(sources) {
    const { gl } = this, program = gl.createProgram();
    [gl.VERTEX_SHADER, gl.FRAGMENT_SHADER].forEach((kind, k) => {
      const shader = gl.createShader(kind);
      gl.shaderSource(shader, COMMON + sources[k]);
      gl.compileShader(shader);
      gl.attachShader(program, shader);
    });
    gl.linkProgram(program);
    if (!gl.getProgramParameter(program, gl.LINK_STATUS)) throw new Error(gl.getProgramInfoLog(program));
    return program;
  }

  /** Send a layer's points and colours to the GPU, into the `mesh` of an earlier call if given. */
  upload(layer, points, colours, mesh) {
    const { gl } = this, isSurface = layer.corners === 3;
    mesh ??= { layer, array: gl.createVertexArray(), buffers: [] };
    gl.bindVertexArray(mesh.array);
    if (isSurface && !mesh.buffers.length) {
      gl.bindBuffer(gl.ELEMENT_ARRAY_BUFFER, gl.createBuffer());
      gl.bufferData(gl.ELEMENT_ARRAY_BUFFER, new Uint32Array(layer.cells), gl.STATIC_DRAW);
    }
    const ends = (values) => [0, layer.corners - 1].map((corner) => atCorner(values, layer, corner));
    const attributes = isSurface
      ? [points, vertexNormals(points, layer.cells), colours, layer.points]
      : [...ends(points), ...ends(colours)];
    attributes.forEach((values, k) => {
      gl.bindBuffer(gl.ARRAY_BUFFER, (mesh.buffers[k] ??= gl.createBuffer()));
      gl.bufferData(gl.ARRAY_BUFFER, values, gl.DYNAMIC_DRAW);
      gl.enableVertexAttribArray(k);
      gl.vertexAttribPointer(k, 3, values instanceof Uint8Array ? gl.UNSIGNED_BYTE : gl.FLOAT, true, 0, 0);
      gl.vertexAttribDivisor(k, isSurface ? 0 : 1);
    });
    return mesh;
  }

  clear() {
    this.gl.clear(this.gl.COLOR_BUFFER_BIT | this.gl.DEPTH_BUFFER_BIT);
  }

  /** Draw meshes in a box of the canvas, at `scale` pixels to a unit, with strokes `bold` times as wide. */
  paint(meshes, [x, y, width, height], { turn, shift }, scale, bold) {
    const { gl, flat } = this;
    gl.viewport(x, y, width, height);
    for (const [{ layer, array, checks }, ghostly] of inOrder(meshes, flat)) {
      const program = layer.corners === 3 ? this.surface : this.stroke;
      const uniform = (name) => gl.getUniformLocation(program, name);
      gl.useProgram(program);
      gl.bindVertexArray(array);
      gl.uniformMatrix3fv(uniform("turn"), true, turn.flat());
      gl.uniform2fv(uniform("shift"), shift);
      gl.uniform2f(uniform("zoom"), (2 * scale) / width, (2 * scale) / height);
      gl.uniform2f(uniform("pixel"), 2 / width, 2 / height);
      gl.uniform1f(uniform("ghost"), ghostly);
      gl.uniform1f(uniform("setback"), layer.setback);
      gl.uniform1f(uniform("checks"), checks);
      gl.uniform1f(uniform("relief"), !flat);
      gl.uniform1f(uniform("width"), layer.width * bold);
      if (layer.corners < 3) {
        gl.drawArraysInstanced(gl.TRIANGLE_STRIP, 0, 4, layer.cells.length / layer.corners);
        continue;
      }
      // A first pass without colour leaves only a ghost's nearest sheet to be blended.
      for (const seen of layer.ghost ? [false, true] : [true]) {
        gl.colorMask(seen, seen, seen, seen);
        gl.drawElements(gl.TRIANGLES, layer.cells.length, gl.UNSIGNED_INT, 0);
      }
    }
  }
}
