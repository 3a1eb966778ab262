import my_project
import torch


def test_scale():
    values = torch.rand(1000, device="cuda")
    assert torch.equal(my_project.scale(values, 2.0), values * 2)


if __name__ == "__main__":
    test_scale()
