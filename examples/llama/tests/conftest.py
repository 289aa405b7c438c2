"""The example's scripts import each other by name, and run on the best Vulkan device."""

import os
import sys
from pathlib import Path

os.environ["JAX_PLATFORMS"] = "vulkan"
os.environ["XLAVA_CACHE_DIR"] = "off"
sys.path.insert(0, str(Path(__file__).parents[1]))
