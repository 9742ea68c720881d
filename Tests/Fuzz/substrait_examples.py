"""Writes the first inputs for fuzzing Substrait to a file, a JSON plan on each line."""

import json
import sys
from decimal import Decimal
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "Python"))

from substrait_plans import (
    DATE,
    FP64,
    I32,
    I64,
    ONE_ROW,
    STRING,
    aggregate,
    call,
    cast,
    decimal_type,
    exists,
    field,
    function,
    join,
    literal,
    plan,
    read,
    scalar,
    select,
    set_of,
    sorts,
    subquery,
    top,
    value,
    where,
)

T = read("t", i=I64, x=FP64, s=STRING, d=decimal_type(9, 2), day=DATE)
OWN = where(T, call("equal", field(0), field(0, 1)))
FRAME = {
    "boundsType": "BOUNDS_TYPE_RANGE",
    "lowerBound": {"preceding": {"offset": 7}},
    "upperBound": {"currentRow": {}},
    "sorts": sorts((field(0), "DESC_NULLS_LAST")),
    "partitions": [field(2)],
}
ITEM = {"selection": {"directReference": {"structField": {}}, "lambdaParameterReference": {}}}
LIST = {"nested": {"list": {"values": [field(0), value(2)]}}}
PAIR = literal(
    struct={
        "fields": [
            {"i8": 1},
            {"map": {"keyValues": [{"key": {"string": "k"}, "value": {"fp32": 1}}]}},
        ]
    }
)
NUMBERS = [
    "add",
    "subtract",
    "multiply",
    "divide",
    "modulus",
    "power",
    "round",
    "shift_left",
    "logb",
    "least",
    "nullif",
    "lt",
]
STRINGS = ["like", "concat", "starts_with", "strpos", "trim", "string_split"]
MEASURES = ["sum", "avg", "median", "min", "count", "std_dev", "any_value"]

EXPRESSIONS = [
    [call(name, field(0), 3) for name in NUMBERS[:6]],
    [call(name, field(3), 3) for name in NUMBERS[:7]],
    [call(name, field(0), 2) for name in NUMBERS[6:]],
    [call(name, field(2), "a%") for name in STRINGS],
    [
        call("divide", field(3), Decimal("1.5"), returns=decimal_type(20, 4)),
        call("add", field(0), 1, overflow="SATURATE SILENT"),
        call("substring", field(2), -1, 2, negative_start="LEFT_OF_BEGINNING"),
        cast(field(2), {"varchar": {"length": 2}}, "RETURN_NULL"),
    ],
    [
        call("extract", ("MONTH",), ("ZERO",), field(4)),
        call("add", field(4), literal(intervalYearToMonth={"years": 1})),
        literal(precisionTimestampTz={"precision": 3, "value": 5}),
        literal(intervalDayToSecond={"precision": 9, "subseconds": 1000}),
    ],
    [
        {
            "ifThen": {
                "ifs": [
                    {
                        "if": {"singularOrList": {"value": field(0), "options": [value(1)]}},
                        "then": field(1),
                    }
                ]
            }
        },
        {"dynamicParameter": {"type": I32}},
        PAIR,
    ],
    [
        call(
            "transform",
            LIST,
            {"lambda": {"parameters": {"types": [I64]}, "body": call("negate", ITEM)}},
        ),
        {"selection": {"expression": LIST, "directReference": {"listElement": {"offset": 1}}}},
    ],
    [
        {"windowFunction": {**function(name, field(3)), **FRAME}}
        for name in ("avg", "lag", "last_value")
    ],
    [exists(OWN), scalar(aggregate(OWN, [], function("count")))],
    [
        subquery(
            inPredicate={
                "needles": [field(1)],
                "haystack": top(select(OWN, 5, field(1)), 2, (field(0), "ASC_NULLS_FIRST")),
            }
        )
    ],
]
AGAIN = {"reference": {"subtreeOrdinal": 0}}
SETS = aggregate(
    T,
    [field(2), field(4)],
    *(function(name, field(3)) for name in MEASURES),
    sets=[[0, 1], [1], []],
)
PLANS = [
    *(plan(select(T, 5, *values)) for values in EXPRESSIONS),
    plan(SETS),
    plan(SETS, version={"producer": "datafusion", "minorNumber": 85}),
    plan(T, set_of("MINUS_PRIMARY_ALL", AGAIN, T, AGAIN), names="abcde"),
    plan(select(ONE_ROW, 0, PAIR), names="abc"),
    *(
        plan(join(T, T, kind, call("equal", field(0), field(5))))
        for kind in ("OUTER", "RIGHT_MARK")
    ),
]

Path(sys.argv[1]).write_text("\n".join(json.dumps(each, separators=(",", ":")) for each in PLANS))
