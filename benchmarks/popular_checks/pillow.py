import io

from PIL import Image, features

for name in ("freetype2", "littlecms2", "raqm"):
    assert features.check(name), name
for codec in ("AVIF", "JPEG", "JPEG2000", "PNG", "TIFF", "WEBP"):
    file = io.BytesIO()
    Image.new("RGB", (32, 32), "red").save(file, codec)
    assert Image.open(file).convert("RGB").getpixel((9, 9))[0] > 240, codec
