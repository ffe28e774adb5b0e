"""COCO's classes, in both of its numberings."""

UNUSED = "N/A"

_NAMES = """
    N/A, person, bicycle, car, motorcycle, airplane, bus, train, truck, boat,
    traffic light, fire hydrant, N/A, stop sign, parking meter, bench, bird, cat, dog, horse,
    sheep, cow, elephant, bear, zebra, giraffe, N/A, backpack, umbrella, N/A,
    N/A, handbag, tie, suitcase, frisbee, skis, snowboard, sports ball, kite, baseball bat,
    baseball glove, skateboard, surfboard, tennis racket, bottle, N/A, wine glass, cup, fork, knife,
    spoon, bowl, banana, apple, sandwich, orange, broccoli, carrot, hot dog, pizza,
    donut, cake, chair, couch, potted plant, bed, N/A, dining table, N/A, N/A,
    toilet, N/A, tv, laptop, mouse, remote, keyboard, cell phone, microwave, oven,
    toaster, sink, refrigerator, N/A, book, clock, vase, scissors, teddy bear, hair drier,
    toothbrush
"""
COCO91 = tuple(name.strip() for name in _NAMES.split(","))
COCO80 = tuple(name for name in COCO91 if name != UNUSED)

# Darknet's and many hub models' label files spell these as PASCAL VOC does.
SYNONYMS = {"aeroplane": "airplane", "motorbike": "motorcycle", "sofa": "couch", "tvmonitor": "tv"}
