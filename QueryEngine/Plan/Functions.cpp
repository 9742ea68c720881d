#include "QueryEngine/Plan/Functions.h"

#include <algorithm>
#include <unordered_map>

#include "QueryEngine/Plan/HostValues.h"
#include "QueryEngine/Plan/TypeNames.h"
#include "Shared/Text.h"
#include "kiln/Functions.h"

namespace kiln {
namespace {
namespace table {

using enum Fact;

/// The first row that fits a call is taken. See `Overload`.
struct Row {
  std::string_view names;
  std::string_view signature;
  std::string_view emitter;
  Fact facts = None;
};

constexpr Fact kTotal = NeverFails | AddsNoNull;
constexpr Fact kLogic = Form | Cheap | Raw | NeverFails;
constexpr Fact kTest = kLogic | OneType | TestsCodes;
constexpr Fact kLinear = Cheap | AddsNoNull;
constexpr Fact kSwapped = kLinear | Raw | PassesNull;

constexpr Row kScalars[] = {
    // The forms that the evaluator writes itself, since they do not evaluate every argument.
    {"and or", "BOOLEAN... -> BOOLEAN", "", kLogic | AddsNoNull},
    {"in", "any|UNKNOWN... -> BOOLEAN", "", kTest | AddsNoNull},
    {"case", "any|UNKNOWN... -> any|UNKNOWN", "", Form | Raw | kTotal},
    {"coalesce", "any|UNKNOWN... -> same", "", Form | Raw | OneType | NeverFails},
    {"try", "any|UNKNOWN -> same", "", Form | Raw | OneType},
    {"try_cast", "any|UNKNOWN -> any|UNKNOWN", "", Form | NeverFails},
    // Comparisons.
    {"= <> < <= > >=", "any, same -> BOOLEAN", "compare",
     kTest | Compares | PassesNull | AddsNoNull},
    {"is_distinct not_distinct", "any, same -> BOOLEAN", "distinct", kTest | Compares | NeverNull},
    {"is_null", "any|UNKNOWN -> BOOLEAN", "isNullTest", kTest | NeverNull},
    {"not", "BOOLEAN -> BOOLEAN", "logicalNot", Form | Cheap | kTotal},
    {"least greatest", "flat... -> same", "extreme", Raw | OneType},
    {"constant_or_null", "any... -> same", "constantOrNull", Raw},
    {"error", "VARCHAR -> any|UNKNOWN", "raiseError", Raw},
    // Arithmetic.
    {"+ add", "number, same -> same", "add", kLinear | DecimalArithmetic},
    {"- subtract", "number, same -> same", "subtract", kLinear | DecimalArithmetic},
    {"* multiply", "number, same -> same", "multiply", kLinear | DecimalArithmetic},
    {"* multiply", "HUGEINT, DECIMAL -> DECIMAL", "multiply", kLinear | DecimalArithmetic},
    {"* multiply", "DECIMAL, HUGEINT -> DECIMAL", "multiply", kLinear | DecimalArithmetic},
    {"/ // divide", "float, same -> same", "divideFloats", Cheap},
    {"// divide", "integer, same -> same", "divideIntegers", Cheap | Coarsens},
    {"% mod", "number, same -> same", "modulo", Cheap | DecimalArithmetic | Coarsens},
    {"+ add", "number -> same", "identity", kLinear},
    {"- subtract", "number -> same", "negate", kLinear},
    {"abs @", "number -> same", "absolute", kLinear},
    {"sign", "number -> TINYINT", "sign", Cheap},
    {"& | xor", "integer, same -> same", "bitwise", Cheap},
    {"~", "integer -> same", "bitwiseNot", Cheap},
    {"bit_count", "TINYINT|SMALLINT|INTEGER|BIGINT -> TINYINT", "bitCount", Cheap | kTotal},
    {"<<", "TINYINT|SMALLINT|INTEGER|BIGINT|UTINYINT|USMALLINT|UINTEGER|UBIGINT, same -> same",
     "shiftLeft", Cheap},
    {">>", "TINYINT|SMALLINT|INTEGER|BIGINT|UTINYINT|USMALLINT|UINTEGER|UBIGINT, same -> same",
     "shiftRight", Cheap},
    // Rounding.
    {"round trunc floor ceil ceiling", "number -> same", "toScale", Cheap | Rounds},
    {"round trunc", "DECIMAL, INTEGER -> same", "decimalToDigits", Cheap | Rounds},
    {"round trunc", "integer, INTEGER -> same", "integerToDigits", Cheap},
    {"round trunc", "float, INTEGER -> same", "floatToDigits", Cheap},
    {"even", "DOUBLE -> DOUBLE", "even", Cheap},
    // Maths.
    {"sqrt", "DOUBLE -> DOUBLE", "squareRoot", Cheap},
    {"exp cbrt atan sinh cosh tanh", "DOUBLE -> DOUBLE", "unary"},
    {"pow power ^ **", "DOUBLE, DOUBLE -> DOUBLE", "power"},
    {"ln log log10 log2", "DOUBLE -> DOUBLE", "logarithm"},
    {"log", "DOUBLE, DOUBLE -> DOUBLE", "logarithmToBase"},
    {"sin cos tan cot", "DOUBLE -> DOUBLE", "trigonometric"},
    {"asin acos", "DOUBLE -> DOUBLE", "inverseSine"},
    {"atan2", "DOUBLE, DOUBLE -> DOUBLE", "arcTangent"},
    {"degrees radians", "DOUBLE -> DOUBLE", "convertAngle", Cheap},
    {"isnan isinf isfinite", "float -> BOOLEAN", "classify", Cheap},
    // Parts of dates and times.
    {"year month day dayofmonth quarter decade century millennium era dayofweek weekday isodow "
     "dayofyear week weekofyear isoyear yearweek",
     "DATE|TIMESTAMP|TIMESTAMPTZ -> BIGINT", "momentPart", Cheap | NeverFails | Coarsens},
    {"hour minute second millisecond microsecond", "DATE|TIME|TIMESTAMP|TIMESTAMPTZ -> BIGINT",
     "momentPart", Cheap},
    {"year month day quarter decade century millennium hour minute second millisecond microsecond",
     "INTERVAL -> BIGINT", "intervalPart", Cheap},
    {"date_part datepart", "VARCHAR, any -> BIGINT", "namedPart", Cheap | FirstIsLiteral},
    {"epoch", "DATE|TIME|TIMESTAMP|TIMESTAMPTZ -> DOUBLE", "epochSeconds", Cheap},
    {"epoch", "INTERVAL -> DOUBLE", "intervalSeconds", Cheap},
    {"epoch_ms epoch_us epoch_ns", "DATE|TIMESTAMP|TIMESTAMPTZ -> BIGINT", "epochInUnits", Cheap},
    {"epoch_ns", "TIMESTAMP_NS -> BIGINT", "nanosSince1970", Cheap},
    {"epoch_ms epoch_us", "INTERVAL -> BIGINT", "intervalInUnits", Cheap},
    {"isfinite isinf", "DATE|TIMESTAMP|TIMESTAMPTZ -> BOOLEAN", "isFiniteMoment", Cheap},
    {"last_day", "DATE|TIMESTAMP|TIMESTAMPTZ -> DATE", "lastDay", Cheap},
    {"dayname monthname", "DATE|TIMESTAMP|TIMESTAMPTZ -> VARCHAR", "partName", Cheap},
    {"date_trunc datetrunc", "VARCHAR, DATE|TIMESTAMP|TIMESTAMPTZ -> TIMESTAMP|TIMESTAMPTZ",
     "truncate", Cheap | FirstIsLiteral},
    {"date_diff datediff",
     "VARCHAR, DATE|TIMESTAMP|TIMESTAMPTZ, DATE|TIMESTAMP|TIMESTAMPTZ -> BIGINT", "difference",
     Cheap | FirstIsLiteral},
    {"date_diff datediff", "VARCHAR, TIME, TIME -> BIGINT", "clockDifference",
     Cheap | FirstIsLiteral},
    {"date_sub datesub", "VARCHAR, DATE|TIMESTAMP, DATE|TIMESTAMP -> BIGINT", "elapsed",
     Cheap | FirstIsLiteral},
    // Arithmetic on dates and times.
    {"+ - add subtract", "DATE, INTEGER -> DATE", "addDays", kLinear},
    {"- subtract", "DATE, DATE -> BIGINT", "daysBetween", kLinear},
    {"+ add", "DATE, TIME -> TIMESTAMP", "addTimeToDate", kLinear},
    {"+ - add subtract", "DATE|TIMESTAMP|TIMESTAMPTZ, INTERVAL -> TIMESTAMP|TIMESTAMPTZ",
     "addInterval", kLinear},
    {"+ - add subtract", "TIME, INTERVAL -> TIME", "addIntervalToTime", kLinear},
    {"+ - add subtract", "INTERVAL, INTERVAL -> INTERVAL", "addIntervals", kLinear},
    {"+ add", "INTEGER|TIME, DATE -> DATE|TIMESTAMP", "swapped", kSwapped},
    {"+ add", "INTERVAL, DATE|TIME|TIMESTAMP|TIMESTAMPTZ -> TIME|TIMESTAMP|TIMESTAMPTZ", "swapped",
     kSwapped},
    {"- subtract", "TIMESTAMP|TIMESTAMPTZ, same -> INTERVAL", "timeBetween", kLinear},
    {"- subtract", "INTERVAL -> INTERVAL", "negateInterval", kLinear},
    {"normalized_interval", "INTERVAL -> INTERVAL", "normalizeInterval", Cheap},
    {"* multiply", "INTERVAL, BIGINT -> INTERVAL", "multiplyInterval", kLinear},
    {"* multiply", "BIGINT, INTERVAL -> INTERVAL", "swapped", kSwapped},
    {"* multiply / divide", "INTERVAL, DOUBLE -> INTERVAL", "scaleInterval", Cheap},
    {"* multiply", "DOUBLE, INTERVAL -> INTERVAL", "swapped", Raw | PassesNull},
    {"to_millennia to_centuries to_decades to_years to_quarters to_months to_weeks to_days "
     "to_hours to_minutes to_microseconds",
     "INTEGER|BIGINT -> INTERVAL", "makeInterval", Cheap},
    {"to_seconds to_milliseconds", "DOUBLE -> INTERVAL", "makeInterval", Cheap},
    {"make_date", "INTEGER|BIGINT, same, same -> DATE", "makeDate", Cheap},
    {"make_timestamp make_timestamp_ms epoch_ms", "BIGINT -> TIMESTAMP", "fromEpoch", Cheap},
    {"make_time", "BIGINT, BIGINT, DOUBLE -> TIME", "makeMoment", Cheap},
    {"make_timestamp", "BIGINT, same, same, same, same, DOUBLE -> TIMESTAMP", "makeMoment", Cheap},
    {"to_timestamp", "DOUBLE -> TIMESTAMPTZ", "fromEpoch", Cheap},
    {"timezone", "VARCHAR, TIMESTAMP|TIMESTAMPTZ -> TIMESTAMP|TIMESTAMPTZ", "atTimeZone",
     Raw | PassesNull},
    {"age", "TIMESTAMP, TIMESTAMP -> INTERVAL", "age", Cheap},
    {"time_bucket", "INTERVAL, DATE|TIMESTAMP|TIMESTAMPTZ -> DATE|TIMESTAMP|TIMESTAMPTZ",
     "timeBucket", Cheap},
    {"time_bucket", "INTERVAL, DATE|TIMESTAMP, DATE|TIMESTAMP -> DATE|TIMESTAMP", "timeBucket",
     Cheap},
    {"time_bucket", "INTERVAL, DATE|TIMESTAMP, INTERVAL -> DATE|TIMESTAMP", "shiftedTimeBucket",
     Cheap},
    // Strings.
    {"length len char_length character_length", "VARCHAR -> BIGINT", "length", kTotal},
    {"strlen", "VARCHAR -> BIGINT", "lengthInBytes", Cheap},
    {"substring substr", "VARCHAR, BIGINT -> VARCHAR", "substring", AddsNoNull | Coarsens},
    {"substring substr", "VARCHAR, BIGINT, BIGINT -> VARCHAR", "substring", AddsNoNull | Coarsens},
    {"array_extract", "VARCHAR, BIGINT -> VARCHAR", "characterAt"},
    {"left", "VARCHAR, BIGINT -> VARCHAR", "left"},
    {"right", "VARCHAR, BIGINT -> VARCHAR", "right"},
    {"ascii unicode ord", "VARCHAR -> INTEGER", "firstCodePoint"},
    {"upper ucase lower lcase", "VARCHAR -> VARCHAR", "changeCase", kTotal},
    {"trim ltrim rtrim", "VARCHAR -> VARCHAR", "trim"},
    {"trim ltrim rtrim", "VARCHAR, VARCHAR -> VARCHAR", "trim"},
    {"||", "VARCHAR, VARCHAR -> VARCHAR", "concatenateAll", AddsNoNull},
    {"concat", "VARCHAR... -> VARCHAR", "concatenateSkippingNulls", Raw},
    {"concat_ws", "VARCHAR, VARCHAR... -> VARCHAR", "concatenateWithSeparator", Raw},
    {"repeat", "VARCHAR, BIGINT -> VARCHAR", "repeat"},
    {"lpad rpad", "VARCHAR, INTEGER, VARCHAR -> VARCHAR", "pad"},
    // Patterns.
    {"prefix starts_with ^@", "VARCHAR, VARCHAR -> BOOLEAN", "hasPrefix",
     Raw | PassesNull | TestsCodes | kTotal},
    {"suffix ends_with", "VARCHAR, VARCHAR -> BOOLEAN", "hasAffix", kTotal},
    {"contains", "VARCHAR, VARCHAR -> BOOLEAN", "contains", kTotal},
    {"position instr strpos", "VARCHAR, VARCHAR -> BIGINT", "position"},
    {"~~ !~~ ~~* !~~*", "VARCHAR, VARCHAR -> BOOLEAN", "like", kTotal},
    {"like_escape not_like_escape ilike_escape not_ilike_escape",
     "VARCHAR, VARCHAR, VARCHAR -> BOOLEAN", "like", ThirdIsLiteral},
    {"replace", "VARCHAR, VARCHAR, VARCHAR -> VARCHAR", "replace"},
    {"split_field", "VARCHAR, VARCHAR, BIGINT -> VARCHAR", "fieldAt"},
    {"regexp_matches regexp_full_match", "VARCHAR, VARCHAR -> BOOLEAN", "matchesRegex",
     SecondIsLiteral},
    {"regexp_matches regexp_full_match", "VARCHAR, VARCHAR, VARCHAR -> BOOLEAN", "matchesRegex",
     SecondIsLiteral},
    {"regexp_extract", "VARCHAR, VARCHAR -> VARCHAR", "extractMatch", SecondIsLiteral},
    {"regexp_extract", "VARCHAR, VARCHAR, INTEGER|LIST -> VARCHAR|STRUCT", "extractMatch",
     SecondIsLiteral},
    {"regexp_extract", "VARCHAR, VARCHAR, INTEGER|LIST, VARCHAR -> VARCHAR|STRUCT", "extractMatch",
     SecondIsLiteral},
    {"regexp_extract_all", "VARCHAR, VARCHAR -> LIST", "extractAllMatches", SecondIsLiteral},
    {"regexp_extract_all", "VARCHAR, VARCHAR, INTEGER -> LIST", "extractAllMatches",
     SecondIsLiteral},
    {"regexp_extract_all", "VARCHAR, VARCHAR, INTEGER, VARCHAR -> LIST", "extractAllMatches",
     SecondIsLiteral},
    {"regexp_replace", "VARCHAR, VARCHAR, VARCHAR... -> VARCHAR", "replaceMatches",
     SecondIsLiteral | ThirdIsLiteral},
    {"string_split_regex str_split_regex regexp_split_to_array", "VARCHAR, VARCHAR... -> LIST",
     "splitAtMatches", Raw},
    {"string_split str_split string_to_array split", "VARCHAR, VARCHAR -> LIST", "splitFields",
     Raw | NeverFails},
    {"levenshtein editdist3", "VARCHAR, VARCHAR -> BIGINT", "editDistance"},
    {"format printf", "VARCHAR -> VARCHAR", "formatValues", FirstIsLiteral},
    {"format printf", "VARCHAR, flat... -> VARCHAR", "formatValues", FirstIsLiteral},

    // Bytes and hashes.
    {"||", "BLOB, BLOB -> BLOB", "concatenateAll", AddsNoNull},
    {"octet_length", "BLOB -> BIGINT", "lengthInBytes", Cheap},
    {"encode", "VARCHAR -> BLOB", "relabel", Cheap | kTotal},
    {"md5 sha256", "VARCHAR|BLOB -> VARCHAR", "digestText", kTotal},
    {"md5_number", "VARCHAR|BLOB -> UNKNOWN", "digestNumber", kTotal},
    {"md5_number_lower md5_number_upper", "VARCHAR|BLOB -> UBIGINT", "digestNumber", kTotal},
    {"hash", "flat... -> UBIGINT", "hashValues", Raw | NeverFails | NeverNull},

    // Making nested values, and taking them apart.
    {"list_value list_pack array_value unpivot_list", "any|UNKNOWN... -> LIST|ARRAY", "packValues",
     Raw | NeverFails | NeverNull},
    {"struct_pack row", "any|UNKNOWN... -> STRUCT", "packValues", Raw | NeverFails | NeverNull},
    {"struct_extract struct_extract_at array_extract", "STRUCT, VARCHAR|BIGINT -> any|UNKNOWN",
     "memberOf", NeverFails},
    {"list_extract list_element array_extract", "LIST, BIGINT -> any|UNKNOWN", "elementAt",
     NeverFails},
    {"len length array_length", "LIST|ARRAY -> BIGINT", "countElements", kTotal | Coarsens},
    {"cardinality", "MAP -> UBIGINT", "countElements", kTotal | Coarsens},
    {"array_slice list_slice", "LIST, BIGINT|LIST, BIGINT|LIST -> LIST", "sliceList", kTotal},
    {"array_slice list_slice", "LIST, LIST, LIST, BIGINT -> LIST", "reverseList"},
    {"list_concat list_cat array_concat array_cat", "LIST... -> LIST", "concatenateSkippingNulls",
     Raw | NeverNull},
    {"||", "LIST, LIST -> LIST", "concatenateAll", AddsNoNull},
    {"flatten", "LIST -> LIST", "flattenLists", kTotal},
    {"range generate_series", "BIGINT... -> LIST", "listOfSeries"},
    {"range generate_series", "TIMESTAMP|TIMESTAMPTZ, same, INTERVAL -> LIST", "listOfSeries"},
    {"map", "LIST, LIST -> MAP", "zipMap"},
    {"map_from_entries", "LIST -> MAP", "checkedMap"},
    {"map_entries", "MAP -> LIST", "relabel", Cheap | kTotal},
    {"map_keys map_values", "MAP -> LIST", "halfOfMap", kTotal},
    {"map_extract_value", "MAP, any -> any|UNKNOWN", "lookUpKey", NeverFails},
    {"map_extract element_at", "MAP, any -> LIST", "lookUpKeyAsList", Raw},
    {"map_contains contains", "MAP, any -> BOOLEAN", "lookUpKey", kTotal},

    // Going through lists. A lambda comes after the arguments.
    {"list_transform array_transform list_apply array_apply apply", "LIST -> LIST", "transformList",
     kTotal},
    {"list_filter array_filter filter", "LIST -> LIST", "filterList", kTotal},
    {"list_reduce array_reduce reduce", "LIST -> any|UNKNOWN", "reduceList", Raw},
    {"list_reduce array_reduce reduce", "LIST, any|UNKNOWN -> any|UNKNOWN", "reduceList", Raw},
    {"list_aggr list_aggregate array_aggr array_aggregate aggregate",
     "LIST, VARCHAR... -> any|UNKNOWN", "aggregateList"},
    {"list_distance <-> list_inner_product list_dot_product list_negative_inner_product "
     "list_negative_dot_product list_cosine_similarity list_cosine_distance <=> array_distance "
     "array_inner_product array_dot_product array_negative_inner_product "
     "array_negative_dot_product "
     "array_cosine_similarity array_cosine_distance",
     "LIST|ARRAY, same -> float", "compareVectors"},
    {"contains list_contains list_has array_contains array_has", "LIST, any -> BOOLEAN",
     "findElement", kTotal},
    {"list_position list_indexof array_position array_indexof", "LIST, any -> INTEGER",
     "positionOfElement", Raw | NeverFails},
    {"list_has_any array_has_any && list_has_all array_has_all @> <@", "LIST, LIST -> BOOLEAN",
     "overlaps", kTotal},
    {"list_distinct array_distinct", "LIST -> LIST", "distinctElements", kTotal},
    {"list_unique array_unique", "LIST -> UBIGINT", "distinctElements", kTotal},
    {"list_intersect array_intersect", "LIST, LIST -> LIST", "commonElements", Raw | NeverFails},
    {"list_sort array_sort list_reverse_sort array_reverse_sort", "LIST -> LIST", "sortList",
     kTotal},
    {"list_sort array_sort list_reverse_sort array_reverse_sort", "LIST, VARCHAR... -> LIST",
     "sortList"},

    // JSON.
    {"json_valid", "VARCHAR -> BOOLEAN", "isValidJson", kTotal},
    {"json_extract json_extract_path json_extract_string json_extract_path_text ->>",
     "VARCHAR, VARCHAR|BIGINT|LIST -> VARCHAR|LIST", "extractJson"},
    {"json_exists", "VARCHAR, VARCHAR -> BOOLEAN", "describeJson"},
    {"json_type json_array_length json_keys", "VARCHAR... -> VARCHAR|UBIGINT|LIST", "describeJson"},
    {"from_json json_transform", "VARCHAR, VARCHAR -> any", "transformJson"},
    {"cast", "JSON -> flat", "fromJson"},
    {"cast", "any -> JSON", "toJson"},

    // Casts, and other conversions.
    {"cast", "nested -> nested", "convertNested"},
    {"cast", "UUID -> VARCHAR", "uuidToText"},
    {"cast", "VARCHAR -> UUID", "textToUuid"},
    {"cast", "number -> BOOLEAN", "toBoolean", Cheap},
    {"cast", "BOOLEAN|integer|DECIMAL -> integer|DECIMAL", "rescale", Cheap},
    {"cast", "BOOLEAN|integer|DECIMAL -> float", "toFloat", Cheap},
    {"cast", "float -> float", "betweenFloats", Cheap},
    {"cast", "float -> integer", "floatToInteger", Cheap},
    {"cast", "float -> DECIMAL", "floatToDecimal", Cheap},
    {"cast", "DATE|timestamp -> DATE|timestamp", "convertMoment", Cheap},
    {"cast", "TIMESTAMP_S|TIMESTAMP_MS|TIMESTAMP|TIMESTAMP_NS -> TIME", "timeOfDay", Cheap},
    {"cast", "VARCHAR -> integer|DECIMAL", "toScaledInteger"},
    {"cast", "VARCHAR -> float", "textToFloat"},
    {"cast", "VARCHAR -> BOOLEAN", "textToBoolean"},
    {"cast", "VARCHAR -> DATE|timestamp", "toMoment"},
    {"cast", "VARCHAR -> TIME", "toTime"},
    {"cast", "VARCHAR -> INTERVAL", "toInterval"},
    {"strptime try_strptime", "VARCHAR, VARCHAR|LIST -> TIMESTAMP|TIMESTAMP_NS|TIMESTAMPTZ",
     "readFormatted", SecondIsLiteral},
    {"cast", "VARCHAR -> ENUM", "toEnum"},
    {"cast", "ENUM -> ENUM", "betweenEnums"},
    {"cast", "integer|DECIMAL -> VARCHAR", "numberToText"},
    {"cast", "BOOLEAN|ENUM -> VARCHAR", "labelToText", Cheap},
    {"cast", "float -> VARCHAR", "floatToText"},
    {"cast", "DATE|TIME|TIMESTAMP|TIMESTAMP_NS|TIMESTAMPTZ -> VARCHAR", "momentToText"},
    {"cast", "INTERVAL -> VARCHAR", "intervalToText"},
    {"cast", "TIMESTAMP_S|TIMESTAMP_MS -> VARCHAR", "coarseTimestampToText"},
    {"strftime", "DATE|TIMESTAMP|TIMESTAMP_NS|TIMESTAMPTZ, VARCHAR -> VARCHAR", "formatMoment",
     SecondIsLiteral},
    {"strftime", "VARCHAR, DATE|TIMESTAMP|TIMESTAMP_NS -> VARCHAR", "formatMoment", FirstIsLiteral},
    // In plans only.
    {"average_of", "HUGEINT|DECIMAL, BIGINT -> DOUBLE", "averageOf", Cheap},
    {"unscaled", "DECIMAL -> HUGEINT", "unscaled", Cheap},
    {kOrderKeyFunction, "nested -> BLOB", "orderKeyOf", kTotal},
    {"retype", "VARCHAR -> VARCHAR", "relabel", Cheap | kTotal},
    {"fraction_of_bits", "UBIGINT -> DOUBLE", "fractionOfBits", Cheap | kTotal},
    {"uuid_of_bits", "UBIGINT, UBIGINT -> UUID", "uuidOfBits", Cheap | kTotal},
    {"sketch_entry", "UBIGINT -> INTEGER", "sketchEntry", Cheap | kTotal},
    {"sketch_estimate", "LIST -> BIGINT", "sketchEstimate", kTotal},
    {"skewness_of_sums", "BIGINT, DOUBLE, DOUBLE, DOUBLE -> DOUBLE", "skewness"},
    {"kurtosis_of_sums kurtosis_pop_of_sums", "BIGINT, DOUBLE, DOUBLE, DOUBLE, DOUBLE -> DOUBLE",
     "kurtosis"},
    {"partition_of", "INTEGER, any... -> INTEGER", "partitionOf", Raw},
};

constexpr Fact kExtreme = Folds | MergesItself | Picks | IgnoresRepeats | NeverFails;

constexpr Row kAggregates[] = {
    // Counts, sums and extremes. `only_value` is that of a scalar subquery, which fails elsewhere
    // unless there is just one.
    {kCountRows, "-> BIGINT", "count", Folds | Counts | NeverFails},
    {"count", "any|UNKNOWN -> BIGINT", "count", Folds | Counts | NeverFails},
    {"regr_count", "DOUBLE, DOUBLE -> UINTEGER", "count"},
    {"count_if countif", "BOOLEAN -> HUGEINT", "sumOfIntegers", Sums},
    {"sum sum_no_overflow", "BOOLEAN|integer|DECIMAL -> HUGEINT|DECIMAL", "sumOfIntegers",
     Folds | Sums},
    {"sum", "float -> DOUBLE", "sumOfFloats", Folds | Sums},
    {"fsum kahan_sum sumkahan", "float -> DOUBLE", "sumOfFloats"},
    {"avg mean", "BOOLEAN|integer|DECIMAL -> DOUBLE", "averageOfIntegers", Folds | Averages},
    {"avg mean", "float -> DOUBLE", "averageOfFloats", Folds | Averages},
    {"favg", "float -> DOUBLE", "averageOfFloats"},
    {"avg mean", "TIME|TIMESTAMP|TIMESTAMPTZ -> same", "averageOfMoments", Folds},
    {"avg mean", "INTERVAL -> same", "averageOfIntervals", Folds},
    {"min max only_value", "BOOLEAN|number|DATE|TIME|timestamp|ENUM|UUID|VARCHAR|BLOB -> same",
     "extreme", kExtreme},
    {"only_value", "nested|UNKNOWN -> same", "extreme", kExtreme},
    {"min max only_value", "INTERVAL -> same", "extremeRow", kExtreme},
    {"bool_and bool_or", "BOOLEAN -> same", "extreme", kExtreme},
    {"bit_and bit_or", "integer -> same", "combineFlags",
     Folds | MergesItself | IgnoresRepeats | NeverFails},
    {"bit_xor", "integer -> same", "combineFlags", Folds | MergesItself | NeverFails},

    // Statistics.
    {"var_samp variance var_pop stddev_samp stddev stddev_pop", "DOUBLE -> DOUBLE", "variance"},
    {"sem", "DOUBLE -> DOUBLE", "standardError"},
    {"covar_samp covar_pop", "DOUBLE, DOUBLE -> DOUBLE", "covariance"},
    {"corr", "DOUBLE, DOUBLE -> DOUBLE", "correlation"},
    {"regr_slope", "DOUBLE, DOUBLE -> DOUBLE", "slope"},
    {"regr_intercept", "DOUBLE, DOUBLE -> DOUBLE", "intercept"},
    {"regr_r2", "DOUBLE, DOUBLE -> DOUBLE", "determination"},
    {"regr_avgx regr_avgy", "DOUBLE, DOUBLE -> DOUBLE", "mean"},
    {"regr_sxx regr_syy", "DOUBLE, DOUBLE -> DOUBLE", "sumOfSquares"},
    {"regr_sxy", "DOUBLE, DOUBLE -> DOUBLE", "sumOfProducts"},
    // The value of one row.
    {"arg_min argmin min_by arg_max argmax max_by", "any|UNKNOWN, any -> same", "extremeRow",
     UsesOrder | OrdersByLast},
    {"arg_min_null arg_max_null", "any|UNKNOWN, any -> same", "extremeRow",
     UsesOrder | KeepsNull | OrdersByLast},
    {"any_value arg_min", "any|UNKNOWN -> same", "firstRow", UsesOrder | Picks | NeverFails},
    {"first arbitrary arg_min_null", "any|UNKNOWN -> same", "firstRow", UsesOrder | KeepsNull},
    {"last arg_max_null", "any|UNKNOWN -> same", "lastRow", UsesOrder | KeepsNull},
    // Of a whole group.
    {"median", "DATE -> TIMESTAMP", "continuous", WholeGroup},
    {"median", "number|TIME|timestamp -> DOUBLE|FLOAT|DECIMAL|TIME|timestamp", "continuous",
     WholeGroup},
    {"median", "BOOLEAN|INTERVAL|ENUM|VARCHAR -> same", "discrete", WholeGroup},
    {"quantile_cont", "DATE, number -> TIMESTAMP", "continuous", WholeGroup | LastIsConstant},
    {"quantile_cont", "number|TIME|timestamp, number -> DOUBLE|FLOAT|DECIMAL|TIME|timestamp",
     "continuous", WholeGroup | LastIsConstant},
    {"quantile_disc quantile", "flat, number -> same", "discrete", WholeGroup | LastIsConstant},
    {"mode", "BOOLEAN|number|DATE|TIME|timestamp|ENUM|VARCHAR -> same", "mode",
     WholeGroup | UsesOrder},
    {"string_agg group_concat listagg", "VARCHAR -> VARCHAR", "joinStrings",
     WholeGroup | UsesOrder},
    {"string_agg group_concat listagg", "VARCHAR, VARCHAR -> VARCHAR", "joinStrings",
     WholeGroup | UsesOrder | LastIsConstant},
    {"list array_agg", "any|UNKNOWN -> LIST", "joinStrings", WholeGroup | UsesOrder | KeepsNull},
};

constexpr Row kWindowFunctions[] = {
    {"row_number", "-> BIGINT", "numberRows", Ranks},
    {"rank", "-> BIGINT", "rankRows", Ranks | SameForPeers},
    {"dense_rank", "-> BIGINT", "rankDensely", Ranks | SameForPeers},
    {"percent_rank", "-> DOUBLE", "percentRank", SameForPeers},
    {"cume_dist", "-> DOUBLE", "cumulativeShare", SameForPeers},
    {"ntile", "BIGINT -> BIGINT", "numberTiles"},
    {"lag lead", "any|UNKNOWN -> same", "shiftRows"},
    {"lag lead", "any|UNKNOWN, BIGINT -> same", "shiftRows"},
    {"lag lead", "any|UNKNOWN, BIGINT, same -> same", "shiftRows"},
    {"first_value last_value", "any|UNKNOWN -> same", "pickFromFrame", UsesFrame},
    {"nth_value", "any|UNKNOWN, BIGINT -> same", "pickFromFrame", UsesFrame},
};

/// DuckDB's functions that may give another value at each call, or have an effect. DuckDB counts
/// error() too, only so that it is not folded.
constexpr std::string_view kVolatile =
    " current_connection_id current_query current_query_id current_transaction_id currval"
    " gen_random_uuid nextval random setseed sleep_ms stats uuid uuidv4 uuidv7 write_log"
    // These ask the user's catalog or query, which the database for delegated calls lacks.
    " alias current_schemas in_search_path json_serialize_plan ";

struct Index {
  Index() {
    const auto add = [&](FunctionKind kind, std::span<const Row> rows) {
      for (const auto& [names, signature, emitter, facts] : rows) {
        Overload& row = all.emplace_back(kind, names, TypeSignature(signature), emitter, facts);
        if (kind == FunctionKind::Scalar && !row.has(Raw)) row.facts = facts | PassesNull;
      }
    };
    add(FunctionKind::Scalar, kScalars);
    add(FunctionKind::Aggregate, kAggregates);
    add(FunctionKind::Window, kWindowFunctions);
    for (const Overload& row : all) {
      for (const std::string_view name : splitText(row.names, " ")) byName[name].push_back(&row);
    }
  }

  std::vector<Overload> all;
  std::unordered_map<std::string_view, std::vector<const Overload*>> byName;
};

const Index& index() {
  static const Index kIndex;
  return kIndex;
}

}  // namespace table

/// The first row that takes these arguments, whatever it gives.
const Overload* overloadTaking(std::string_view name, std::span<const Type> args) {
  for (const Overload* row : overloadsOf(name)) {
    if (row->signature.takes(args)) return row;
  }
  return nullptr;
}

}  // namespace

/// Of several choices, the last that an argument has, or else the first.
Type Overload::resultFor(std::span<const Type> args) const {
  if (has(Fact::Sums)) return typeOfSum(args[0]);
  if (signature.result.isSame()) return args[0];
  const std::vector<std::string_view> words = splitText(signature.result.text, "|");
  Type result = findType(words[0]).value_or(Type());
  for (const std::string_view word : words) {
    for (const Type& arg : args.first(args.size() - (has(Fact::LastIsConstant) ? 1 : 0))) {
      if (TypeSignature::Choices(word).covers(arg)) result = arg;
    }
  }
  return result;
}

std::span<const Overload* const> overloadsOf(std::string_view name) {
  if (name.starts_with(UserFunction::kPrefix)) {  // Its types are checked when it is emitted.
    static const Overload kRow{FunctionKind::Aggregate, UserFunction::kPrefix,
                               TypeSignature("any... -> any"), "userAggregate", Fact::Folds};
    static const Overload* const kOnly = &kRow;
    return {&kOnly, 1};
  }
  const auto found = table::index().byName.find(name);
  if (found == table::index().byName.end()) return {};
  return found->second;
}

const Overload* findOverload(FunctionKind kind, std::string_view name, std::span<const Type> args,
                             const Type& result) {
  for (const Overload* row : overloadsOf(name)) {
    if (row->kind == kind && row->signature.takes(args) && row->signature.gives(result, args)) {
      return row;
    }
  }
  return nullptr;
}

bool hasFact(const Expr& call, Fact anyOf) {
  if (!hasFact(call.function, anyOf)) return false;
  const Overload* row =
      findOverload(FunctionKind::Scalar, call.function, typesOf(call.args), call.type);
  return row != nullptr && row->has(anyOf);
}

bool hasFact(const Aggregate::Function& call, Fact anyOf) {
  const Overload* row = overloadTaking(call.name, typesOf(withoutOrder(call.args)));
  return row != nullptr && row->kind != FunctionKind::Scalar && row->has(anyOf);
}

bool hasFact(std::string_view name, Fact anyOf) {
  return std::ranges::any_of(overloadsOf(name), [&](const auto* row) { return row->has(anyOf); });
}

bool Window::Function::isAggregate() const {
  const auto rows = overloadsOf(call.name);
  return rows.empty() || rows[0]->kind != FunctionKind::Window;
}

bool isComparison(const Expr& expr) {
  return hasFact(expr.function, Fact::Compares) && hasFact(expr.function, Fact::PassesNull);
}

bool mayRefuseValues(const Expr& call) {
  using enum Fact;
  if (hasFact(call, Compares | TestsCodes)) return false;
  std::vector<Type> types = typesOf(call.args);
  types.push_back(call.type);
  const auto isNumber = [](const Type& type) {
    return type.isNumeric() || type == TypeId::Boolean;
  };
  if (std::ranges::all_of(types, isNumber)) return false;
  const auto isZoned = [](const Type& type) { return type == TypeId::TimestampTz; };
  return !hasFact(call, NeverFails | AddsNoNull) || call.isCall("try_cast") ||
         std::ranges::any_of(types, isZoned);
}

bool isSplitField(const Expr& expr) {
  return expr.isCall("array_extract") && !expr.args.empty() && expr.args[0]->isCall("string_split");
}

bool isForeignCall(const Expr& call) {
  if (call.isCall(kLambdaFunction) || call.isLambdaParameter() || call.isCall("string_split") ||
      isSplitField(call) || parameterIndex(call) ||
      call.function.starts_with(UserFunction::kPrefix)) {
    return false;
  }
  const std::string_view name = call.isCall("try_cast") ? std::string_view("cast") : call.function;
  return findOverload(FunctionKind::Scalar, name, typesOf(call.args), call.type) == nullptr;
}

bool isDelegating(const Node& node) {
  const auto* compute = node.as<Compute>();
  return compute != nullptr && !compute->definitions.empty() &&
         compute->definitions[0].value->isCall(kDelegatedFunction);
}

std::string spellWindow(const Expr& window, FunctionRef<std::string(const ExprPtr&)> operand) {
  size_t position = 0;
  return join(window.args, "", [&](const ExprPtr& arg) {
    return position++ % 2 == 0 ? toString(arg->value, arg->type) : operand(arg);
  });
}

bool guards(const Expr& call, size_t position) {
  return call.isCall("try") || call.args[position]->isCall(kLambdaFunction) ||
         (position > 0 && (call.isCall("case") || call.isCall("coalesce") || call.isCall("and") ||
                           call.isCall("or")));
}

bool hasEffects(const Plan& plan) {
  bool any = false;
  forEachNode(plan, [&](const Node& node) {
    forEachExpr(node, [&](const ExprPtr& expr) {
      any |= contains(*expr, [](const Expr& part) { return part.isCall(kEffectFunction); });
    });
  });
  return any;
}

bool isVolatileFunction(std::string_view name) {
  return table::kVolatile.find(concat(' ', name, ' ')) != std::string_view::npos;
}

Type naturalType(std::string_view name, std::span<const ExprPtr> args, const Type& declared) {
  const std::vector<Type> types = typesOf(withoutOrder(args));
  const Overload* row = overloadTaking(name, types);
  if (row == nullptr) return declared;
  if (name == "case") return types[types.size() > 1 ? 1 : 0];
  const Overload* fitting = findOverload(row->kind, name, types, declared);
  if (fitting == nullptr) return row->resultFor(types);
  if (!fitting->signature.result.isSame() && !fitting->has(Fact::Sums)) return declared;
  if (declared.id() == TypeId::Decimal && fitting->has(Fact::DecimalArithmetic | Fact::Rounds)) {
    return Type::decimal(std::max(declared.precision(), types[0].precision()), declared.scale());
  }
  return fitting->resultFor(types);
}

Type typeOfSum(const Type& summand) {
  if (summand.isFloating()) return TypeId::Double;
  return summand.id() == TypeId::Decimal ? Type::decimal(38, summand.scale()) : TypeId::Int128;
}

std::vector<Type> typesOf(std::span<const ExprPtr> args) {
  if (!args.empty() && args.back()->isCall(kLambdaFunction)) args = args.first(args.size() - 1);
  std::vector<Type> types(args.size());
  std::ranges::transform(args, types.begin(), &Expr::type);
  return types;
}

ExprPtr sortDirection(bool descending, bool nullsFirst) {
  return literal(concat(descending ? "DESC" : "ASC", " NULLS ", nullsFirst ? "FIRST" : "LAST"),
                 TypeId::Varchar);
}

std::optional<SortDirection> listSortDirection(std::string_view name,
                                               std::span<const ExprPtr> options) {
  SortDirection direction{.descending = name.ends_with("reverse_sort")};
  bool takesOrder = !direction.descending;
  for (const ExprPtr& option : options) {
    const auto* text = std::get_if<std::string>(&option->value);
    const std::string word = text != nullptr ? lowerCase(*text) : "";
    if (word == "order_default") {
      takesOrder = false;
    } else if (std::exchange(takesOrder, false)) {
      direction.descending = word == "desc" || word == "descending";
      if (!direction.descending && word != "asc" && word != "ascending") return std::nullopt;
    } else {
      direction.nullsFirst = word == "nulls first" || word == "nulls_first";
      if (!direction.nullsFirst && word != "nulls last" && word != "nulls_last")
        return std::nullopt;
    }
  }
  return direction;
}

std::span<const ExprPtr> withoutOrder(std::span<const ExprPtr> args) {
  const bool ordered = !args.empty() && args.back()->isCall(kSortKeyFunction);
  return args.first(args.size() - (ordered ? 1 : 0));
}

std::vector<FunctionDescription> listFunctions() {
  static constexpr const char* kKinds[] = {"scalar", "aggregate", "window"};
  std::vector<FunctionDescription> list;
  for (const Overload& row : table::index().all) {
    for (const std::string_view name : splitText(row.names, " ")) {
      list.push_back({name, kKinds[static_cast<int>(row.kind)], row.signature.text});
    }
  }
  return list;
}

}  // namespace kiln
