import os

import pytest

# Two threads exercise the pool on any machine, and keep parallel test workers from crowding.
os.environ.setdefault("STEPWELL_NUM_THREADS", "2")

# The user's cache is not for tests, and tests that break a pass on purpose must not share one.
os.environ["STEPWELL_NO_CACHE"] = "1"


@pytest.fixture(params=["emulate", pytest.param("cuda", marks=pytest.mark.gpu)])
def gpu_device(request):
    """The emulator, and then a real GPU if there is one."""
    import stepwell

    return stepwell.device(request.param)


@pytest.fixture(scope="session")
def gpu_target():
    """`STEPWELL_TEST_GPU_TARGET` chooses another, such as `cuda -arch=sm_90`."""
    return os.environ.get("STEPWELL_TEST_GPU_TARGET", "nvptx -mcpu=sm_75 -multiprocessors=4")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import stepwell

        if not stepwell.cuda().exist:
            pytest.skip("needs an NVIDIA GPU and its driver")
