// Draws the mesh on a 2D canvas, far triangles first, so that it needs no GPU.
(() => {
  "use strict";
  const scene = JSON.parse(document.getElementById("scene").textContent);
  const canvas = document.getElementById("mesh");
  const slider = document.getElementById("shape");
  const pen = canvas.getContext("2d");
  const worst = scene.errors.reduce((a, b) => Math.max(a, b), 1e-9);
  const radius = [...scene.shapes.flat(), ...scene.markers[0], ...scene.board].reduce(
    (most, point) => Math.max(most, Math.hypot(...point)), 0);
  const CLAMP = [198, 40, 40];
  const view = { yaw: -0.3, pitch: 0, zoom: 1 };

  function turned([x, y, z]) {
    const { yaw, pitch } = view;
    const ahead = z * Math.cos(yaw) - x * Math.sin(yaw);
    return [
      x * Math.cos(yaw) + z * Math.sin(yaw),
      y * Math.cos(pitch) - ahead * Math.sin(pitch),
      y * Math.sin(pitch) + ahead * Math.cos(pitch),
    ];
  }

  function pixel([x, y]) {
    const scale = (0.5 * view.zoom * canvas.height) / radius;
    return [canvas.width / 2 + scale * x, canvas.height / 2 - scale * y];
  }

  function facing([a, b, c]) {
    const [u, v] = [b, c].map((corner) => corner.map((value, axis) => value - a[axis]));
    const normal = [u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]];
    return normal[2] / Math.hypot(...normal);
  }

  function drawMesh(points) {
    const depth = (triangle) => triangle.reduce((sum, i) => sum + points[i][2], 0);
    for (const triangle of [...scene.triangles].sort((a, b) => depth(a) - depth(b))) {
      const corners = triangle.map((i) => points[i]);
      const light = facing(corners);
      if (!(light > 0)) continue;
      const error = triangle.reduce((sum, i) => sum + scene.errors[i], 0) / 3;
      const colour = triangle.every((i) => scene.clamped[i])
        ? CLAMP : scene.colours[Math.round((error / worst) * (scene.colours.length - 1))];
      pen.fillStyle = `rgb(${colour.map((value) => Math.round(value * (0.8 + 0.2 * light)))})`;
      pen.strokeStyle = "rgba(0, 0, 0, 0.25)";
      pen.beginPath();
      corners.forEach((corner) => pen.lineTo(...pixel(corner)));
      pen.closePath();
      pen.fill();
      pen.stroke();
    }
  }

  function drawBoard(corners) {
    pen.fillStyle = "#dfe9f8";
    pen.beginPath();
    corners.forEach((corner) => pen.lineTo(...pixel(corner)));
    pen.fill();
  }

  function drawMarkers(points) {
    points.forEach((point, id) => {
      pen.globalAlpha = turned(scene.normals[id])[2] > 0 ? 1 : 0.25;
      pen.fillStyle = "white";
      pen.strokeStyle = "black";
      pen.beginPath();
      pen.arc(...pixel(point), 16, 0, 2 * Math.PI);
      pen.fill();
      pen.stroke();
      pen.fillStyle = "black";
      pen.fillText(id, ...pixel(point));
    });
    pen.globalAlpha = 1;
  }

  function drawLegend() {
    scene.colours.forEach((colour, step) => {
      pen.fillStyle = `rgb(${colour})`;
      pen.fillRect(50, 400 - 5 * step, 28, 5);
    });
    pen.fillStyle = "black";
    pen.fillText(`${worst.toPrecision(2)} mm`, 64, 66);
    pen.fillText("0", 64, 424);
  }

  function draw() {
    pen.clearRect(0, 0, canvas.width, canvas.height);
    Object.assign(pen, { font: "20px sans-serif", textAlign: "center", textBaseline: "middle" });
    drawBoard(scene.board.map(turned));
    drawMesh(scene.shapes[slider.value].map(turned));
    drawMarkers(scene.markers[slider.value].map(turned));
    if (scene.errors.some(Boolean)) drawLegend();
  }

  function move(yaw, pitch, zoom = 1) {
    view.yaw += yaw;
    view.pitch += pitch;
    view.zoom *= zoom;
    draw();
  }

  const KEYS = {
    ArrowLeft: [-0.15, 0], ArrowRight: [0.15, 0], ArrowUp: [0, -0.15], ArrowDown: [0, 0.15],
    "+": [0, 0, 1.2], "=": [0, 0, 1.2], "-": [0, 0, 1 / 1.2],
  };
  canvas.addEventListener("keydown", (event) => {
    if (!KEYS[event.key] || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    move(...KEYS[event.key]);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (event.buttons === 1) move(event.movementX / 150, event.movementY / 150);
  });
  slider.addEventListener("input", draw);
  draw();
})();
