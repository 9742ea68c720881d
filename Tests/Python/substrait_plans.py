"""Writes Substrait plans as JSON, in the specification's own terms."""

import base64
import zlib
from decimal import Decimal

I8, I32, I64, FP64, STRING, DATE = (
    {name: {}} for name in ["i8", "i32", "i64", "fp64", "string", "date"]
)


def decimal_type(precision, scale):
    return {"decimal": {"precision": precision, "scale": scale}}


def value(given):
    """An expression as it is, or the literal of a Python value."""
    if isinstance(given, dict):
        return given
    if isinstance(given, Decimal):
        _, digits, exponent = given.as_tuple()
        data = int(given.scaleb(-exponent)).to_bytes(16, "little", signed=True)
        size = {"precision": max(len(digits), -exponent), "scale": -exponent}
        return literal(decimal={"value": base64.b64encode(data).decode(), **size})
    kind = {bool: "boolean", int: "i32", float: "fp64", str: "string"}[type(given)]
    return literal(**{kind: given})


def literal(**fields):
    return {"literal": fields}


def field(position, steps_out=0, child=None):
    root = {"outerReference": {"stepsOut": steps_out}} if steps_out else {"rootReference": {}}
    step = {"structField": {"field": position, "child": child}}
    return {"selection": {"directReference": step, **root}}


def function(name, *args, returns=None, **options):
    """An argument that is a tuple of one word is an enum. `plan` declares the function."""
    return {
        "functionReference": name,
        "arguments": [
            {"enum": x[0]} if isinstance(x, tuple) else {"value": value(x)} for x in args
        ],
        "options": [{"name": key, "preference": words.split()} for key, words in options.items()],
        "outputType": returns,
    }


def call(name, *args, **more):
    return {"scalarFunction": function(name, *args, **more)}


def cast(given, to, failure="THROW_EXCEPTION"):
    return {
        "cast": {
            "type": to,
            "input": value(given),
            "failureBehavior": "FAILURE_BEHAVIOR_" + failure,
        }
    }


def subquery(**kind):
    return {"subquery": kind}


def scalar(rel):
    return subquery(scalar={"input": rel})


def exists(rel):
    return subquery(setPredicate={"predicateOp": "PREDICATE_OP_EXISTS", "tuples": rel})


def sorts(*keys):
    """Each key is an expression, and then its direction."""
    return [{"expr": key, "direction": "SORT_DIRECTION_" + direction} for key, direction in keys]


def read(table, **columns):
    schema = {"names": list(columns), "struct": {"types": list(columns.values())}}
    return {"read": {"baseSchema": schema, "namedTable": {"names": table.split(".")}}}


ONE_ROW = {"read": {"baseSchema": {}, "virtualTable": {"expressions": [{}]}}}


def where(rel, condition):
    return {"filter": {"input": rel, "condition": condition}}


def select(rel, width, *values):
    """Only `values`, of a relation that has `width` fields."""
    emit = {"emit": {"outputMapping": list(range(width, width + len(values)))}}
    return {"project": {"common": emit, "input": rel, "expressions": list(map(value, values))}}


def aggregate(rel, keys, *measures, sets=None):
    groupings = [{"expressionReferences": list(each)} for each in sets or [range(len(keys))]]
    measures = [each if "measure" in each else {"measure": each} for each in measures]
    return {
        "aggregate": {
            "input": rel,
            "groupingExpressions": keys,
            "groupings": groupings,
            "measures": measures,
        }
    }


def join(left, right, kind, condition, **more):
    return {
        "join": {
            "left": left,
            "right": right,
            "type": "JOIN_TYPE_" + kind,
            "expression": value(condition),
            **more,
        }
    }


def set_of(operation, *inputs):
    return {"set": {"op": "SET_OP_" + operation, "inputs": list(inputs)}}


def top(rel, count, *keys):
    return {
        "fetch": {
            "input": {"sort": {"input": rel, "sorts": sorts(*keys)}},
            "countExpr": value(count),
        }
    }


def plan(*relations, names=(), urn="extension:io.substrait:functions", **more):
    """The last relation is the root."""
    anchors = {}

    def declared(part):
        if isinstance(part, list):
            return list(map(declared, part))
        if not isinstance(part, dict):
            return part
        part = {key: declared(inner) for key, inner in part.items() if inner is not None}
        if name := part.get("functionReference"):
            part["functionReference"] = anchors.setdefault(name, zlib.crc32(name.encode()))
        return part

    *others, root = map(declared, relations)
    return {
        "extensionUrns": [{"urn": urn}],
        "extensions": [
            {"extensionFunction": {"functionAnchor": anchor, "name": name}}
            for name, anchor in anchors.items()
        ],
        "relations": [
            *({"rel": rel} for rel in others),
            {"root": {"input": root, "names": list(names)}},
        ],
        **more,
    }
