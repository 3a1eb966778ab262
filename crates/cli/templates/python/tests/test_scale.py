import my_project


def test_scale():
    assert my_project.scale([1.0, 2.0, 3.0], 2.0) == [2.0, 4.0, 6.0]


if __name__ == "__main__":
    test_scale()
