"""Packaging. `launch/` and `configs/` are installed inside the `maintlog` package."""

from pathlib import Path

from setuptools import find_packages, setup

setup(
    name="maintlog",
    version="0.2.0",
    description="Predict failures, plan maintenance and route it, in JAX",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    keywords=[
        *("predictive maintenance", "remaining useful life", "survival analysis"),
        *("vehicle routing", "field service", "reinforcement learning", "JAX"),
    ],
    classifiers=[
        "Development Status :: 4 - Beta",
        "Environment :: Console",
        "Intended Audience :: Developers",
        "Intended Audience :: Manufacturing",
        "Intended Audience :: Science/Research",
        "Operating System :: POSIX :: Linux",
        "Programming Language :: Python :: 3 :: Only",
        "Programming Language :: Python :: 3.11",
        "Programming Language :: Python :: 3.12",
        "Programming Language :: Python :: 3.13",
        "Topic :: Office/Business :: Scheduling",
        "Topic :: Scientific/Engineering :: Artificial Intelligence",
        "Typing :: Typed",
    ],
    python_requires=">=3.11",
    packages=[*find_packages(include=["maintlog*"]), "maintlog.launch", "maintlog.configs"],
    package_dir={"maintlog.launch": "launch", "maintlog.configs": "configs"},
    package_data={
        "": ["py.typed", "*.pyi", "templates/*", "weights/**/*"],
        "maintlog.configs": ["*/*.toml"],
    },
    entry_points={"console_scripts": ["maintlog = maintlog.launch.main:run"]},
    install_requires=[
        "absl-py>=2.3",
        "annotated-types>=0.7",
        "beautifulsoup4>=4.13",
        "chex>=0.1.92",
        "filelock>=3.16",
        "flax>=0.12.8",
        "icalendar>=6.1",
        "jax>=0.10.2,<0.13",  # A newer one may drop an XLA flag that every command sets.
        "jinja2>=3.1",
        "lazy-loader>=0.4",
        "lightgbm>=4.6",
        "matplotlib>=3.9",
        "numpy>=2.0",
        "optax>=0.2.9",
        "orbax-checkpoint>=0.12.13",
        "platformdirs>=4.3",
        "polars>=2.0",
        "pydantic>=2.10",
        "python-calamine>=0.12",
        "rich>=13.9",
        "rlax>=0.1.9",
        "scipy>=1.14",
        "tomli-w>=1.2",
        "xlsxwriter>=3.2",
    ],
    extras_require={
        "cuda": ["jax[cuda13]"],
        "gym": ["gymnasium>=1.1"],
        "tensorboard": ["tensorboardX>=2.6"],
        "dev": [
            *("gymnasium", "tensorboardX"),
            *("griffe", "hypothesis", "mypy", "playwright", "pytest", "pytest-xdist", "ruff"),
        ],
        "benchmarks": [
            *("elkai", "gymnasium", "hygese", "pyvrp"),
            *("sb3-contrib", "scikit-learn", "torch"),
        ],
    },
)
