// Draws what `Painter` does, pixel by pixel, for browsers without WebGL, as on remote desktops.

/** The brightness of a surface whose normal is ±(x, y, z), as `lit` has it in the shaders. */
function brightness(x, y, z) {
  const facing = (z < 0 ? -1 : 1) / (Math.hypot(x, y, z) || 1);
  return 0.38 + 0.46 * Math.max(facing * (0.565 * y + 0.707 * z - 0.424 * x), 0) + 0.25 * facing * z;
}

/** Apply the rows of a matrix to (N, 3) vectors. */
function turned(vectors, rows) {
  return vectors.map((_, i) => {
    const [row, v] = [rows[i % 3], i - (i % 3)];
    return row[0] * vectors[v] + row[1] * vectors[v + 1] + row[2] * vectors[v + 2];
  });
}

class Raster {
  constructor(context, flat) {
    Object.assign(this, { context, flat, leastDensity: 2 });  // which smooths edges
  }

  upload(layer, points, colours) {
    return { layer, points, colours, normals: layer.corners === 3 && vertexNormals(points, layer.cells) };
  }

  clear() {}  // each panel covers its own box

  paint(meshes, [x, y, width, height], { turn, shift }, scale, bold) {
    const { context, flat } = this, image = new ImageData(width, height), pixels = image.data.fill(255);
    const depths = new Float32Array(width * height).fill(-Infinity);
    for (const [mesh, ghostly] of inOrder(meshes, flat)) {
      const { layer } = mesh, opacity = !ghostly ? 1 : layer.corners === 3 ? 0.35 : 0.5;
      const beneath = ghostly ? pixels.slice() : pixels;  // so that only its nearest sheet is blended
      const plot = (column, row, depth, colour, light) => {
        const at = row * width + column;
        if (!flat && depth < depths[at]) return;
        depths[at] = depth;
        for (let k = 0; k < 3; k++) {
          pixels[4 * at + k] = opacity * light * colour[k] + (1 - opacity) * beneath[4 * at + k];
        }
      };
      const [offset, centre] = [[...shift, -layer.setback], [width / 2, height / 2, 0]];
      const p = turned(mesh.points, turn).map(
        (value, i) => centre[i % 3] + (value + offset[i % 3]) * (i % 3 === 1 ? -scale : scale),
      );
      if (layer.corners === 3) this.triangles(mesh, p, turned(mesh.normals, turn), image, plot);
      else this.strokes(mesh, p, Math.max((layer.width * bold) / 2, 0.8), image, plot);
    }
    context.putImageData(image, x, context.canvas.height - y - height);
  }

  /** `p` holds each vertex's column, row and depth. */
  triangles({ layer: { cells, points: rest }, colours, checks }, p, n, { width, height }, plot) {
    const colour = [0, 0, 0];
    for (let t = 0; t < cells.length; t += 3) {
      const a = 3 * cells[t], b = 3 * cells[t + 1], c = 3 * cells[t + 2];
      const bx = p[b] - p[a], by = p[b + 1] - p[a + 1], bz = p[b + 2] - p[a + 2];
      const cx = p[c] - p[a], cy = p[c + 1] - p[a + 1], cz = p[c + 2] - p[a + 2];
      const area = bx * cy - by * cx, nx = by * cz - bz * cy, ny = bx * cz - bz * cx;
      // The face's own normal takes over at creases, and where the winding is inconsistent.
      const [la, lb, lc] = [a, b, c].map((v) => {
        const smooth = Math.abs(n[v] * nx + n[v + 1] * ny + n[v + 2] * area) > 0.7 * Math.hypot(nx, ny, area);
        return this.flat ? 1 : smooth ? brightness(n[v], n[v + 1], n[v + 2]) : brightness(nx, ny, area);
      });
      const [left, right] = span(Math.min(p[a], p[b], p[c]), Math.max(p[a], p[b], p[c]), width);
      const [top, bottom] = span(p[a + 1] + Math.min(0, by, cy), p[a + 1] + Math.max(0, by, cy), height);
      for (let row = top; row <= bottom; row++) {
        for (let column = left; column <= right; column++) {
          const x = column - p[a], y = row - p[a + 1];
          const v = (x * cy - y * cx) / area, w = (y * bx - x * by) / area, u = 1 - v - w;
          if (!(Math.min(u, v, w) >= -1e-6)) continue;
          let plaid = 1;
          for (let k = 0; k < 3; k++) {
            colour[k] = u * colours[a + k] + v * colours[b + k] + w * colours[c + k];
            if (checks) plaid -= 0.14 * (((u * rest[a + k] + v * rest[b + k] + w * rest[c + k]) / checks + 1024) & 1);
          }
          plot(column, row, p[a + 2] + v * bz + w * cz, colour, plaid * (u * la + v * lb + w * lc));
        }
      }
    }
  }

  strokes({ layer: { cells, corners }, colours }, p, radius, { width, height }, plot) {
    const colour = [0, 0, 0];
    for (let s = 0; s < cells.length; s += corners) {
      const a = 3 * cells[s], b = 3 * cells[s + corners - 1], dx = p[b] - p[a], dy = p[b + 1] - p[a + 1];
      const [left, right] = span(p[a] + Math.min(0, dx) - radius, p[a] + Math.max(0, dx) + radius, width);
      const [top, bottom] = span(p[a + 1] + Math.min(0, dy) - radius, p[a + 1] + Math.max(0, dy) + radius, height);
      for (let row = top; row <= bottom; row++) {
        for (let column = left; column <= right; column++) {
          const x = column - p[a], y = row - p[a + 1];
          const share = Math.min(Math.max((x * dx + y * dy) / (dx * dx + dy * dy) || 0, 0), 1);
          const offX = x - share * dx, offY = y - share * dy, inside = radius ** 2 - offX ** 2 - offY ** 2;
          if (inside < 0) continue;
          for (let k = 0; k < 3; k++) colour[k] = colours[a + k] + share * (colours[b + k] - colours[a + k]);
          const light = this.flat ? 1 : brightness(offX, -offY, Math.sqrt(inside));
          plot(column, row, p[a + 2] + share * (p[b + 2] - p[a + 2]) + radius, colour, light);
        }
      }
    }
  }
}

/** The first and last of `count` pixels that lie between two places. */
function span(low, high, count) {
  return [Math.max(Math.ceil(low), 0), Math.min(Math.floor(high), count - 1)];
}
