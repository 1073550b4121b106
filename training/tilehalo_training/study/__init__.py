"""The experiments of Bell's thesis (2021) and of Kendall and Gal (2017), on our presets.

Each study is a module with `measure(lab)`, which gives its figures, and `draw(figure, figures)`, which plots them.
"""
