import decimal
import random

import pyarrow as pa

from duckfed.reading.convert import convert
from duckfed.scanner import decimal_type


def test_a_numeral_becomes_its_exact_decimal_or_an_error():
    chance = random.Random(0)
    outcomes = set()
    for _ in range(6000):
        precision = chance.choice([1, 5, 14, 15, 16, 18, 19, 37, 38])
        scale = chance.randint(0, precision)
        whole = "".join(chance.choices("0199", k=max(1, precision - scale + chance.choice([-9, -1, 0, 0, 1, 30]))))
        places = "".join(chance.choices("0019", k=max(0, scale + chance.choice([-9, -1, 0, 0, 1]))))
        places += "0" * chance.choice([0, 0, 30])
        text = chance.choice(["", "-"]) + whole + f".{places}" * bool(places)
        if len(text) < 20:
            text += chance.choice(["", "", "", "e-07", "e+20", "e+300"])
        with decimal.localcontext(prec=500):
            units = decimal.Decimal(text).scaleb(scale)
            fits = units == units.to_integral() and abs(units) < 10**precision
        try:
            read = convert(pa.array([None, text.encode()]), decimal_type(precision, scale)).to_pylist()
        except ValueError:
            read = None
        assert read == ([None, decimal.Decimal(text)] if fits else None), (text, precision, scale)
        outcomes.add(fits)
    assert outcomes == {True, False}
