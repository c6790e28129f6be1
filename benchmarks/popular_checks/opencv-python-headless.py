import cv2
import numpy

picture = numpy.full((64, 48, 3), (200, 100, 50), numpy.uint8)
encoded, jpeg = cv2.imencode(".jpg", picture)
assert encoded
assert cv2.absdiff(cv2.imdecode(jpeg, cv2.IMREAD_COLOR), picture).max() < 5
