"""Loaders. Each returns a Bunch of `data`, `target`, `sensitive_features` and the whole `frame`."""

import os
from pathlib import Path

import pandas as pd
import pooch
from sklearn.utils import Bunch

from neutralcvx._validation import check_choice

_BUNDLED = Path(__file__).parent / "data"

_ADULT_COLUMNS = [
    *("age", "workclass", "fnlwgt", "education", "education-num", "marital-status", "occupation"),
    *("relationship", "race", "sex", "capital-gain", "capital-loss", "hours-per-week"),
    *("native-country", "income"),
]
_HOUSING_COLUMNS = [
    *("CRIM", "ZN", "INDUS", "CHAS", "NOX", "RM", "AGE", "DIS", "RAD", "TAX", "PTRATIO", "B"),
    *("LSTAT", "MEDV"),
]
_DUTCH_FILE = "dutch_census_2001.arff"
_DUTCH_URL = (
    "https://raw.githubusercontent.com/tailequy/fairness_dataset/"
    f"abb5a18b822ba56a221c5311082e192e85000b95/Dutch_census/{_DUTCH_FILE}"
)
_DUTCH_SHA256 = "0e7e3f32668919c239db820f625815e1ea834c71402cdea595e03ef08c8616ef"


def load_adult(*, subset: str = "test") -> Bunch:
    """Load Adult, where the target is an income above $50,000.

    Becker and Kohavi (1996), UCI Machine Learning Repository, doi:10.24432/C5XW20, CC BY 4.0.

    Parameters
    ----------
    subset : {"test", "train", "all"}
        The paper uses the 16,281 rows of "test". "train" has 32,561.

    Returns
    -------
    Bunch
        `data` has 12 columns: sex is left out, and so is the census weight fnlwgt, which says
        nothing about the person. Both are in `frame`. No row is dropped; "?" is a category.
        `target` is 1 above $50,000, and `sensitive_features` is "Female" or "Male".
    """
    files = {"test": ["adult.test.gz"], "train": ["adult.data.gz"]}
    files["all"] = files["train"] + files["test"]
    check_choice("subset", subset, files)
    parts = [
        pd.read_csv(_BUNDLED / name, names=_ADULT_COLUMNS, skipinitialspace=True, comment="|")
        for name in files[subset]
    ]
    frame = pd.concat(parts, ignore_index=True)
    frame["income"] = frame["income"].str.startswith(">").astype(int)
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
    return _bunch(frame, "income", "sex", unused=("fnlwgt",))


def load_housing() -> Bunch:
    """Load Boston Housing: the median value of homes in 506 tracts.

    Harrison and Rubinfeld (1978). Column B is derived from the share of Black residents, on the
    premise that it affects prices, which is why scikit-learn withdrew this data set. It is here
    to reproduce the paper.

    Returns
    -------
    Bunch
        `data` has 12 columns, `target` is MEDV in $1000s, and `sensitive_features` is LSTAT, the
        percentage of the population of "lower status".
    """
    return _bunch(pd.read_csv(_BUNDLED / "housing.csv", names=_HOUSING_COLUMNS), "MEDV", "LSTAT")


def fetch_dutch_census(*, download_if_missing: bool = True) -> Bunch:
    """Load the Dutch Census of 2001, where the target is one of two groups of occupations.

    Statistics Netherlands, Volkstelling 2001, as prepared by Le Quy et al. (2022),
    doi:10.1002/widm.1452. Its terms of redistribution are unknown, so it is not bundled. It is
    read from the folder named by the environment variable NEUTRALCVX_DATA if it is there, and is
    otherwise downloaded once into the user's cache. Either copy is checked against a SHA-256.

    Parameters
    ----------
    download_if_missing : bool

    Returns
    -------
    Bunch
        `data` has 60,420 rows of 10 categorical columns. `target` is 1 for occupation "5_4_9",
        which is the paper's positive class (other work takes the opposite one).
        `sensitive_features` is sex, 1 or 2; the paper's positive group is 2.

    Raises
    ------
    OSError
        If there is no intact copy and none can be downloaded.
    """
    path = _dutch_census_path(download_if_missing)
    with path.open(encoding="ascii") as lines:
        names = [line.split()[1] for line in lines if line.startswith("@attribute")]
    frame = pd.read_csv(path, names=names, comment="@").astype("category")
    frame["occupation"] = (frame["occupation"] == "5_4_9").astype(int)
    return _bunch(frame, "occupation", "sex")


def _dutch_census_path(download_if_missing: bool) -> Path:
    cache = Path(pooch.os_cache("neutralcvx"))
    remedy = f"Download {_DUTCH_URL} into a folder, and name that folder in NEUTRALCVX_DATA."
    for folder in (Path(os.environ.get("NEUTRALCVX_DATA") or cache).expanduser(), cache):
        path = folder / _DUTCH_FILE
        if path.is_file():
            if pooch.file_hash(str(path)) != _DUTCH_SHA256:
                raise OSError(f"{path} has the wrong SHA-256, so it is damaged or edited. {remedy}")
            return path
    if not download_if_missing:
        raise FileNotFoundError(f"There is no local copy of the Dutch Census. {remedy}")
    try:
        return Path(pooch.retrieve(_DUTCH_URL, _DUTCH_SHA256, fname=_DUTCH_FILE, path=cache))
    except (OSError, ValueError) as error:
        raise OSError(
            f"The Dutch Census could not be downloaded intact ({type(error).__name__}). {remedy}"
        ) from error


def _bunch(frame: pd.DataFrame, target: str, viewpoint: str, unused: tuple[str, ...] = ()) -> Bunch:
    return Bunch(
        data=frame.drop(columns=[target, viewpoint, *unused]),
        target=frame[target],
        sensitive_features=frame[viewpoint],
        frame=frame,
    )
