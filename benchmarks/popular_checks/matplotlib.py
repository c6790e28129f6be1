from matplotlib import image, pyplot

pyplot.plot([0, 1], [0, 1])
pyplot.title(r"Text, and $\sqrt{x}$")
pyplot.savefig("plot.png", dpi=100)
pixels = image.imread("plot.png")
assert pixels.shape == (480, 640, 4)
assert pixels[:55].min() < 0.5, "the title was not drawn"
