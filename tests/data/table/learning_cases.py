"""A table with holes. Run as a script, with scikit-learn installed, this records what that makes of it."""

import io
import json
from itertools import product
from pathlib import Path

ANSWERS = Path(__file__).with_name("scikit_learn.json")
NUMBERS, TEXTS = ["age", "far", "fixed"], ["town", "code"]
_HEADER = "age,far,fixed,town,code,note\n"
TRAINING = _HEADER + (
    "31,1000000.5,0.1,Oslo,10,The cat sat; the CAT ran\n"
    ",1000002.25,0.1,bern,9,a dog\n"
    "47,NA,0.1,Zürich,10,\n"
    "22,999997,,,007,Ça va ça\n"
    "?,1000001,0.1,Oslo,9,dog_days 42\n"
    "58,1000004.75,0.1,N/A,10,cat\n"
    "22,null,0.1,Oslo,x,the end\n"
    "-3,1000000,0.1,bern,9,A cat\n"
)
NEW = _HEADER + "90,,0.3,Rome,9,the bird and the dog\n,5,None,,8,ÇA\n40,1000000,0.1,Zürich,x,\n"
NUMBER_CASES = {
    f"{missing} {scale}": {"missing": missing} | ({"scale": scale} if scale else {})
    for missing, scale in product(["mean", "median", -1, "nan"], [None, "standard", "minmax"])
}


def _answers():
    import numpy as np
    import pandas as pd
    from sklearn import preprocessing
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline

    types = dict.fromkeys([*TEXTS, "note"], object)
    old, new = (pd.read_csv(io.StringIO(text), na_values="?", dtype=types) for text in (TRAINING, NEW))
    both = pd.concat([old, new])
    scalers = {"standard": preprocessing.StandardScaler, "minmax": preprocessing.MinMaxScaler}
    for name, case in NUMBER_CASES.items():
        filler = {"nan": None, -1: SimpleImputer(strategy="constant", fill_value=-1)}.get(
            case["missing"], SimpleImputer(strategy=case["missing"])
        )
        scaler = scalers.get(case.get("scale"), preprocessing.FunctionTransformer)()
        yield name, np.asarray(make_pipeline(filler, scaler).fit(old[NUMBERS]).transform(both[NUMBERS]))

    old, both = old[list(types)].fillna(""), both[list(types)].fillna("")
    yield "one-hot", preprocessing.OneHotEncoder().fit_transform(old[TEXTS]).toarray().astype(int)
    rare = preprocessing.OneHotEncoder(min_frequency=2, handle_unknown="infrequent_if_exist")
    yield "one-hot of the frequent", rare.fit(old[TEXTS]).transform(both[TEXTS]).toarray().astype(int)
    counter = CountVectorizer(token_pattern=r"\w+").fit(old["note"])
    yield "words", counter.get_feature_names_out()
    yield "counts", counter.transform(both["note"]).toarray()


if __name__ == "__main__":
    lines = (f"  {json.dumps(name)}: {json.dumps(answer.tolist())}" for name, answer in _answers())
    ANSWERS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
