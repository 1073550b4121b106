import numpy as np

from tilehalo_training.study.error import best_of


def test_the_best_draw_is_a_whole_path():
    error = np.array([[[1.0, 9.0], [4.0, 4.0], [0.0, 0.0]]])
    assert best_of(error, 2).tolist() == [[4, 4]]
