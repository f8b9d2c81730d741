from . import annotation as annotation, labels as labels, pairs as pairs, prm as prm, rl as rl
