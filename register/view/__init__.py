"""Pictures and pages, drawn from a scene.

`scene` describes what to show. `viewer` puts that on a `page`, beside `charts`. A shape with one
linear mode, and a plot of scores:

    kept, cells = thinned(shape)
    slider = Slider("Mode 1", -3, 3, 0)
    motions = {slider.name: Motion.linear(mode[kept], slider)}
    scene = Scene([Layer("Template", shape.points[kept], cells, motions)], [slider])
    html = document("Modes", viewer(scene), scatter(scores[:, :2], names, "Mode 1", "Mode 2"))
"""
