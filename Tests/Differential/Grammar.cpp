#include "Tests/Differential/Grammar.h"

namespace kiln::differential {
namespace {

using enum Sort;

constexpr Phrase kPhrases[] = {
    {"compares", "{=|<>|<|<=|>|>=|=|<|>|IS DISTINCT FROM|IS NOT DISTINCT FROM}"},
    {"few", "{#-3|-1|0|1|2|3|5|12}"},
    {"positive", "{#1|2|3|7|10|16|100|255|256|1000}"},
    {"needle", "{#'a'|'ab'|'1'|'k'|'c'|'0'|'é'|'日'|' '|''|'abcdefghi'|'00000001'}"},
    {"like",
     "{#'%'|''|'_'|'a%'|'%1'|'%b%'|'k_'|'k1%'|'%a%b%'|'_%_'|'%1_'|'a_c%'|'%ab%1%c'|'%日_ %'|"
     "'%0%0%1'|'abcdefgh%'|'___'|'%%2'}"},
    {"moment", "{{Date}|{Timestamp}}"},
    {"list", "{{Ints}|{Texts}|{Pairs}}"},
    {"path", "{'a'|'b'|'$'|'$.a'|'$.o.a'|'$.o'|'$.l[1]'|'$.l'|'$[1]'|'$[2].a'|'$[#-1]'}"},
    {"zone", "{'UTC'|'Europe/London'|'America/Sao_Paulo'|'Asia/Kolkata'}"},
    {"groups",
     "{'(a+)(b?)'|'^k(\\d)(.*)'|'([0-9]+?)(0*)$'|'(?i)(C.)(\\w*)'|'(é)(.)'|'\\b(\\w)(x?)'}"},
    {"unit", "{year|quarter|month|week|day|hour|minute|second|decade}"},
    {"integer", "{TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT|UTINYINT|USMALLINT|UINTEGER|UBIGINT}"},
    {"decimal", "DECIMAL({4,1|9,0|9,4|12,2|18,0|18,6|25,10})"},
    {"filter", "{|||| FILTER (WHERE {Bool})}"},
    {"distinct", "{||||DISTINCT }"},
    {"direction", "{? DESC}{|| NULLS FIRST| NULLS LAST}"},
    {"partition", "{?PARTITION BY {Key}{||, {Key}} }"},
    {"order", "ORDER BY {Key}{direction}{||, {Key}{direction}}"},
    {"total", "ORDER BY {?{Key}{direction}, }{unique}"},
    {"offset", "{#0|1|2|3|10|100|5000}"},
    // DuckDB errs on a RANGE that starts at FOLLOWING or ends at PRECEDING where the offset
    // leaves the key as it is: 0, or from infinity or NaN.
    {"bounds",
     "BETWEEN {UNBOUNDED PRECEDING AND {CURRENT ROW|UNBOUNDED FOLLOWING|{positive} PRECEDING|"
     "{offset} FOLLOWING}|{offset} PRECEDING AND {CURRENT ROW|{offset} FOLLOWING|"
     "{positive} PRECEDING|UNBOUNDED FOLLOWING}|CURRENT ROW AND {CURRENT ROW|{offset} FOLLOWING|"
     "UNBOUNDED FOLLOWING}|{positive} FOLLOWING AND {{offset} FOLLOWING|UNBOUNDED FOLLOWING}}"},
    {"overPeers",
     "OVER ({partition}{||{order}|{order}|{order} GROUPS {bounds}|"
     "ORDER BY {{Small}::INTEGER|{Money}::DECIMAL(18,4)|({Small} / 4)}{direction} RANGE "
     "{bounds}})"},
    {"overRows", "OVER ({partition}{total}{? ROWS {bounds}})"},
};

constexpr Rule kConstants[] = {
    {Bool, "{true|false|true|NULL::BOOLEAN}"},
    {Small, "{#0|1|2|3|5|10|(-1)|(-7)|100|127|128|255|256|(-129)|30000}"},
    {Small, "{{few}::BIGINT|{positive}::SMALLINT|{positive}|{positive}|NULL::INTEGER}"},
    {Int, "{#32768|65535|65536|2147483647|2147483648|(-2147483649)|9223372036854775807}"},
    {Money, "{#0.00|0.05|0.50|1.00|(-2.50)|9.99}"},
    {Money, "{#0.5|12.345|(-0.0001)|1000.5}"},
    {Decimal, "{#0.0000000001|99999999999999.9999|(-12345678.5)}"},
    {Tame, "{#'0'|'0.25'|'-1.5'|'2'|'100'|'nan'|'inf'}::DOUBLE"},
    {Real, "{#'0.1'|'-0.0'|'1e30'|'-1e-30'|'3.7'}::{DOUBLE|FLOAT}"},
    {Text, "{{needle}|{needle}|{#'k1'|'k10'|'abc'|'12'|'Customer:000000003'}|NULL::VARCHAR}"},
    {Date, "DATE {#'1969-12-31'|'1970-01-01'|'1900-03-01'|'2000-02-29'|'2024-03-01'}"},
    {Timestamp, "TIMESTAMP {#'1969-12-31 23:59:59.5'|'1970-01-01'|'2000-01-15 07:00:00'}"},
    {Zoned,
     "TIMESTAMPTZ {#'1970-01-01 00:00:00+00'|'2024-03-10 07:00:00+00'|'2023-10-29 00:30:00+00'}"},
    {Uuid, "UUID {#'c4ca4238-a0b9-2382-0dcc-509a6f75849b'|'00000000-0000-0000-0000-000000000001'}"},
    {Blob, "{#''|'a'|'\\x00\\x01'|'\\xFF'}::BLOB"},
    {Json, "{json_object('a', {few})|'[1, 2]'::JSON|NULL::JSON}"},
    {Ints, "{#[]|[1]|[2, NULL]|[3, 1, 3]|NULL}::BIGINT[]"},
    {Texts, "{#[]|['k0']|['', NULL]|['k2', 'ab']|NULL}::VARCHAR[]"},
    {Pair, "struct_pack(n := {few}::BIGINT, t := {needle})"},
    {Pairs, "[struct_pack(n := {few}::BIGINT, t := {needle})]"},
    {Map, "map([{needle}], [{few}::BIGINT])"},
    {Other, "{TIME '12:00:00'|INTERVAL 3 DAY}"},
    {Approx, "0.5::DOUBLE"},
};

constexpr Rule kScalars[] = {
    {Same, "CASE WHEN {Bool} THEN {Same}{? WHEN {Bool} THEN {Same}}{? ELSE {Same}} END"},
    {Same, "CASE {Small} WHEN {few} THEN {Same} WHEN {positive} THEN {Same} ELSE {Same} END"},
    {Same, "coalesce({Same}, {Same}{?, {Same}})"},
    {Same, "nullif({Same}, {Same})"},
    {Same, "{least|greatest}({Same}, {Same}{?, {Same}})"},

    {Bool, "({Same} {compares} {Same})"},
    {Bool, "({Int} {compares} {Int})"},
    {Bool, "({Small} {compares} {{Small}|{Money}|{Real}})"},
    {Bool, "({moment} {compares} {moment})"},
    {Bool, "({Same} {?NOT }BETWEEN {Same} AND {Same})"},
    {Bool, "({Same} {?NOT }IN ({Same}, {Same}{?, {Same}}))"},
    {Bool, "({Key} IS {?NOT }NULL)"},
    {Bool, "({Bool} AND {Bool})"},
    {Bool, "({Bool} OR {Bool})"},
    {Bool, "({Bool} OR {Bool})"},
    {Bool, "(({Bool} AND {Bool}) OR ({Bool} AND {Bool}))"},
    {Bool, "(NOT {Bool})"},
    {Bool, "({Bool} IS {?NOT }{TRUE|FALSE})"},
    {Bool, "({Text} {?NOT }LIKE {like})"},
    {Bool, "({Text} {?NOT }LIKE {{like}|{Text}|{#'a!%b'|'!_%'|'%!%'} ESCAPE '!'})"},
    {Bool, "{contains|starts_with|ends_with}({Text}, {{needle}|{Text}})"},
    {Bool, "{isnan|isinf|isfinite}({Real})"},
    {Bool, "{{Huge}|{Decimal}|{Real}}::BOOLEAN"},

    {Small, "({Huge} % {positive})"},
    {Small, "({Int} & {#1|7|127})"},
    {Small, "(({Small}::INTEGER {+|-|*} {Small}::INTEGER) % {#5|100|30000})"},
    {Small, "({Small}::{SMALLINT|INTEGER|BIGINT} {//|%} {Small})"},
    {Small, "{abs|-}({Small}::{SMALLINT|INTEGER})"},
    {Small, "{Small}::{SMALLINT|INTEGER|BIGINT|HUGEINT}"},
    {Small, "{Bool}::{integer}"},
    {Small, "sign({{Huge}|{Decimal}|{Real}})"},
    {Small, "{length|strlen}({Text})"},
    {Small, "instr({Text}, {{needle}|{Text}})"},
    {Small, "{year|month|day|quarter|dayofweek|isodow|dayofyear|week|isoyear}({moment})"},
    {Small, "{hour|minute|second}({Timestamp})"},
    {Small, "extract({unit} FROM {Timestamp})"},
    {Small, "TRY_CAST({{Huge}|{Decimal}} AS {TINYINT|UTINYINT})"},
    {Int, "({Small}::{INTEGER|BIGINT} {+|-|*} {Small})"},
    {Int, "({Int} // {positive})"},
    {Int, "(({Int} // 2)::BIGINT >> {#0|1|5|7})"},
    {Int, "xor({Small}::INTEGER, {Small}::INTEGER)"},
    {Int, "({Small}::BIGINT | {Small}::BIGINT)"},
    {Int, "({Date} - {Date})"},
    {Int, "epoch_{ms|us}({moment})"},
    {Int, "{ascii|unicode}({Text})"},
    {Int, "{Money}::{INTEGER|BIGINT}"},
    {Int, "TRY_CAST({{Huge}|{Decimal}} AS {SMALLINT|INTEGER|BIGINT|UINTEGER|UBIGINT})"},
    {Int, "TRY_CAST({Tame} AS {INTEGER|BIGINT})"},
    {Huge, "({Int}::HUGEINT {+|-} {Int})"},
    {Huge, "({Int}::HUGEINT * {Small})"},
    {Huge, "({Int}::HUGEINT {//|%} {Int})"},

    {Money, "{Small}::DECIMAL({9,2|12,4|18,1|30,2})"},
    {Money, "{abs|-|floor|ceil|round|trunc}({Money}::DECIMAL({12|18|28},4))"},
    {Money, "{round|trunc}({Money}::DECIMAL(14,4), {0|1|2|3})"},
    {Money, "TRY_CAST({{Decimal}|{Huge}|{Tame}} AS DECIMAL({4,1|7,0|9,2|11,4}))"},
    {Decimal, "({Money} {+|-} {{Money}|{Small}})"},
    {Decimal, "({Money}::DECIMAL(19,4) * {{Money}|{Small}})"},
    {Decimal, "({Money}::DECIMAL(12,2) * (1 - {Money}::DECIMAL(12,2) % 100))"},
    {Decimal, "({Money} % {#0.25|3.00|7.50})"},
    {Decimal, "{Int}::DECIMAL({20,0|25,3})"},
    {Other, "({Decimal}::DECIMAL(32,10) {+|-} {Decimal})"},

    {Tame, "{Small}::{DOUBLE|FLOAT}"},
    {Tame, "({Small} / {#2|4})"},
    {Tame, "{abs|-|floor|ceil|round|trunc}({Tame})"},
    {Real, "({Real} {+|-|*} {Real})"},
    {Real, "({Real} {/|%} nullif({Real}, 0))"},
    {Real, "({{Int}|{Money}} / {{Int}|{Money}})"},
    {Real, "{{Huge}|{Decimal}|{Real}}::DOUBLE"},
    {Real, "{{Int}|{Money}}::FLOAT"},
    {Real, "{abs|-|floor|ceil|round|trunc}({Real})"},
    {Real, "round({Real}, {few})"},
    {Real, "sqrt(abs({Real}))"},
    {Real, "epoch({moment})"},
    {Approx, "{atan|cbrt|tanh|exp}({Real})"},
    {Approx, "{sin|cos}({{Small}|{Money}})"},
    {Approx, "{ln|log2|log10}(1 + abs({Real}))"},
    // Adding 0 hides the sign of a zero, which a grouping may change and DuckDB may lose.
    {Approx, "pow({Tame} + 0, {few})"},

    {Text, "({Text} || {Text})"},
    {Text, "substring({Text}, {#1|2|3|9}{?, {#0|1|2|5|20}})"},
    {Text, "{left|right}({Text}, {{few}|{Small}::BIGINT})"},
    {Text, "{trim|ltrim|rtrim}({Text}{?, {needle}})"},
    {Text, "{{Huge}|{Decimal}|{Bool}|{moment}}::VARCHAR"},
    {Text, "{upper|lower}({Text})"},
    {Text, "repeat({Text}, {#0|1|2})"},
    {Text, "{lpad|rpad}({Text}, {#0|3|13}, {#'x'|'é-'})"},

    {Date, "({Date} {+|-} ({Small} % 400)::INTEGER)"},
    {Date, "{Timestamp}::DATE"},
    {Date, "last_day({moment})"},
    {Date, "make_date(2000 + {few}, 1 + abs({Small}::INTEGER % 12), {#1|15|28})"},
    {Timestamp, "{Date}::TIMESTAMP"},
    {Timestamp, "({moment} {+|-} INTERVAL ({few}) {YEAR|MONTH|DAY|HOUR|SECOND})"},
    {Timestamp, "({moment} + to_{months|days|minutes}(({Small} % 100)::INTEGER))"},
    {Timestamp, "date_trunc('{unit}', {Timestamp})"},
    {Other, "({Timestamp} - {Timestamp})"},
    {Other, "{Timestamp}::TIME"},

    {Zoned, "{moment}::TIMESTAMPTZ"},
    {Zoned, "({Timestamp} AT TIME ZONE {zone})"},
    {Zoned, "({Zoned} {+|-} INTERVAL ({few}) {MONTH|DAY|HOUR})"},
    {Zoned, "date_trunc('{unit}', {Zoned})"},
    {Timestamp, "{{Zoned}::TIMESTAMP|({Zoned} AT TIME ZONE {zone})}"},
    {Date, "{Zoned}::DATE"},
    {Small, "{year|day|hour|minute|isodow}({Zoned})"},
    {Uuid, "md5({Text})::UUID"},
    {Blob, "{encode({Text})|encode({Uuid}::VARCHAR)}"},
    {Blob, "({Blob} || {Blob})"},
    {Small, "octet_length({Blob})"},
    {Text, "{{Uuid}::VARCHAR|{Zoned}::VARCHAR|{md5|sha256}({{Text}|{Blob}})}"},
    {Int, "hash({{Text}|{Date}|{Uuid}|{Small}::BIGINT})"},
    {Json, "({Json} -> {path})"},
    {Text, "{({Json} ->> {path})|json_type({Json}{?, {path}})}"},
    {Small, "json_array_length({Json}{?, {path}})::BIGINT"},
    {Texts, "json_keys({Json})"},
    {Bool, "{json_valid({Text})|json_exists({Json}, {path})}"},

    {Ints, "[{Small}{?, {Small}}]::BIGINT[]"},
    {Ints, "list_transform({Ints}, lambda e: (e * {few} + {Small}::BIGINT) % 100)"},
    {Ints, "list_filter({Ints}, lambda e: e {compares} {Small})"},
    {Ints, "list_transform({Pairs}, lambda e: e.n)"},
    {Ints, "list_transform({Texts}, lambda e, i: length(e) + i)"},
    {Ints, "{({Ints})[{few}:{few}]|list_concat({Ints}, {Ints})|list_reverse({Ints})}"},
    {Ints, "list_sort({{Ints}|list_distinct({Ints})|list_intersect({Ints}, {Ints})}{?, 'DESC'})"},
    {Ints, "{map_values({Map})|range({Small}::BIGINT % 5)|flatten([{Ints}, {Ints}])}"},
    {Texts, "{list_value({Text}{?, {Text}})|string_split({Text}, {needle})|map_keys({Map})}"},
    {Texts,
     "{list_sort({Texts})|list_append({Texts}, {Text})|({Texts})[{few}:]|{Ints}::VARCHAR[]}"},
    {Texts, "list_transform({Texts}, lambda e: concat(upper(e), {Text}))"},
    {Texts, "regexp_extract_all({Text}, {groups}, {0|1})"},
    {Pair, "{struct_pack(n := {Small}::BIGINT, t := {Text})|({Pairs})[{few}]}"},
    {Pairs,
     "{list_value({Pair}{?, {Pair}})|list_sort({Pairs})|list_filter({Pairs}, lambda e: e.n > "
     "{Small})}"},
    {Map, "map(['a', 'b'], [{Small}, {Small}]::BIGINT[])"},
    {Small,
     "{len({list})|({Pair}).n|({Ints})[{{few}|{Small}::BIGINT}]|({Map})[{{needle}|'k1'|{Text}}]}"},
    {Small,
     "{list_{min|max|count}({Ints})|list_position({Ints}, {Small}::BIGINT)|list_unique({Texts})}"},
    {Huge, "list_sum({Ints})"},
    {Text, "{({Pair}).t|({Texts})[{few}]|array_to_string({Texts}, {needle})|list_max({Texts})}"},
    {Bool,
     "{list_contains({Texts}, {Text})|list_has_{any|all}({Ints}, {Ints})|map_contains({Map}, "
     "{Text})}"},
    {Bool, "list_contains({Ints}, {Small}::BIGINT)"},
    {Text,
     "regexp_{extract({Text}, {groups}, {0|1|2})|replace({Text}, {groups}, '<\\2\\1>'{?, 'g'})}"},
    {Text, "printf('%s:%5d', {Text}, {Small}::BIGINT)"},
    {Small, "levenshtein({Text}, {{needle}|{Text}})"},
    {Timestamp, "try_strptime(strftime({Timestamp}, '%d/%m/%Y %H:%M'), '%d/%m/%Y %H:%M')"},
};

constexpr Rule kFailing[] = {
    {Huge, "({Huge} {+|-|*|//|%} {Huge})"},
    {Huge, "({Int} {+|-|*} {Small})"},
    {Huge, "({Small} {+|-|*} {Small})"},
    {Huge, "{abs|-}({Int})"},
    {Huge, "({Small}::{INTEGER|BIGINT} << {Small}::INTEGER)"},
    {Huge, "{{Huge}|{Decimal}}::{integer}"},
    {Other, "({Decimal} {+|-|*} {{Decimal}|{Int}})"},
    {Decimal, "{{Huge}|{Decimal}|{Tame}}::{decimal}"},
    {Real, "sqrt({Real})"},
    {Real, "{Real}::FLOAT"},
    {Other, "({Date} + {Int}::INTEGER)"},
    {Other, "make_date({Small}::INTEGER, {Small}::INTEGER, {Small}::INTEGER)"},
};

constexpr Rule kAggregates[] = {
    {Int, "count(*){filter}"},
    {Int, "count({distinct}{Key}){filter}"},
    {Int, "sum({distinct}{Small}){filter}"},
    {Huge, "sum({distinct}{Int}){filter}"},
    {Decimal, "sum({distinct}{Money}){filter}"},
    {Other, "sum({Decimal}){filter}"},
    {Real, "sum({Tame}){filter}"},
    {Same, "{min|max}({Same}){filter}"},
    {Other, "{min|max}({Other})"},
    {Bool, "{bool_and|bool_or}({Bool}){filter}"},
    {Approx, "avg({distinct}{{Int}|{Decimal}|{Tame}}){filter}"},
    {Approx, "{var_samp|var_pop|stddev_samp|stddev_pop}({Small})"},
};

constexpr Rule kAnalyticScalars[] = {
    {Bool, "({Text} {?NOT }ILIKE {#'A%'|'%B_'|'K1%'|'%customer%'|'_'})"},
    {Bool,
     "regexp_{matches|full_match}({Text}, {#'^k[0-9]+$'|'a.c'|'(ab)+1'|'[^a-z]'|'\\d\\d'|'^$'|"
     "'b*c?$'|'(?i)AB.*'|'é.😀'})"},
    {Int, "date_diff('{unit}', {Timestamp}, {Timestamp})"},
    {Int, "date_diff('{year|month|week|day}', {Date}, {Date})"},
    {Int, "TRY_CAST({Int}::VARCHAR AS {SMALLINT|INTEGER|BIGINT})"},
    {Money, "TRY_CAST({Decimal}::VARCHAR AS DECIMAL(9,2))"},
    {Real, "TRY_CAST({Money}::VARCHAR AS DOUBLE)"},
    {Text, "concat({Text}, {{Text}|{Int}|{Date}}{?, {Text}})"},
    {Text, "concat_ws({needle}, {Text}, {Text})"},
    {Text, "replace({Text}, {needle}, {needle})"},
    {Text, "split_part({Text}, {#'a'|'1'|' '|'00'}, {few})"},
    {Text, "strftime({moment}, {'%Y-%m'|'%d/%m/%y %H:%M'|'%a %b %-d'|'%j %U'})"},
    {Text, "{upper|lower}({Text} || {Text})"},
    {Text, "({Timestamp} - {Timestamp})::VARCHAR"},
    {Text, "{dayname|monthname}({moment})"},
    {Timestamp, "time_bucket(INTERVAL {'15 minutes'|'1 day'|'1 week'|'3 months'}, {Timestamp})"},
};

constexpr Rule kAnalyticAggregates[] = {
    {Int, "count_if({Bool})"},
    {Int, "count(DISTINCT {Key})"},
    {Approx, "median({{Small}|{Int}}){filter}"},
    {Approx, "quantile_cont({Small}, {#0|0.1|0.25|0.9|1})"},
    {Other, "median({{Money}|{Date}|{Text}})"},
    {Same, "quantile_disc({Same}, {#0|0.1|0.5|0.75|1}){filter}"},
    {Approx, "{covar_pop|covar_samp|regr_avgx|regr_avgy|regr_sxx}({Small}, {Small})"},
    {Approx, "{corr|regr_slope|regr_intercept|regr_r2|regr_sxy}({Small}, {Small})"},
    {Int, "regr_count({Small}, {Money})"},
    {Int, "{count(DISTINCT ({Key}, {Key}))|approx_count_distinct({{Text}|{Date}})}"},
    {Int, "bit_{and|or|xor}({Int}){filter}"},
    {Ints, "list_sort(list({distinct}{Small}::BIGINT){filter})"},
    {Ints, "{quantile_disc({Small}::BIGINT, [0.25, 0.9])|{min|max}({Small}::BIGINT, 3)}"},
    {Texts, "list_sort(list_distinct(flatten(list({Texts}){filter})))"},
    {Other, "histogram({{Text}|{Small}::INTEGER{?, [0, 5, 100]}}){filter}"},
    {Approx, "mad({Small})"},
};

constexpr Rule kOrderedAggregates[] = {
    {Other, "string_agg({Text}, {needle} {total}){filter}"},
    {Texts, "list({Text} {total}){filter}"},
    {Pairs, "list({Pair} {total})"},
    {Same, "{first|last|any_value}({Same} {total})"},
    {Same, "arg_{min|max}({Same}, {rowNumber})"},
};

constexpr Rule kWindows[] = {
    {Int, "{rank|dense_rank}() OVER ({partition}{order})"},
    {Approx, "{percent_rank|cume_dist}() OVER ({partition}{order})"},
    {Int, "count({*|{Key}}){filter} {overPeers}"},
    {Int, "sum({Small}){filter} {overPeers}"},
    {Huge, "sum({Int}) {overPeers}"},
    {Decimal, "sum({Money}) {overPeers}"},
    {Real, "sum({Tame}) {overPeers}"},
    {Approx, "avg({{Small}|{Money}|{Tame}}) {overPeers}"},
    {Same, "{min|max}({Same}) {overPeers}"},
    {Int, "count(DISTINCT {Key}){filter} OVER ({partition}{?{order}})"},
    {Int, "count(DISTINCT {Key}){filter} {overPeers}"},
    {Int, "sum(DISTINCT {Small}){filter} {overPeers}"},  // Delegated.
    {Real, "median({Small}){filter} {overPeers}"},
};

constexpr Rule kOrderedWindows[] = {
    {Int, "row_number() OVER ({partition}{total})"},
    {Int, "row_number() OVER ({partition}{total})"},
    {Small, "ntile({positive}) OVER ({partition}{total})"},
    {Same, "{lag|lead}({Same}{?, {offset}}) OVER ({partition}{total})"},
    {Int, "{lag|lead}({Int}::HUGEINT, {few}, {Small}) OVER ({partition}{total})"},
    {Same, "{first_value|last_value}({Same}) {overRows}"},
    {Same, "{lag|lead|first_value|last_value}({Same} IGNORE NULLS) {overRows}"},
    {Int, "sum({Small}) OVER ({partition}{total} ROWS {bounds} EXCLUDE {CURRENT ROW|GROUP|TIES})"},
    {Same, "nth_value({Same}, {#1|2|3|50}) {overRows}"},
    {Same, "{min|max}({Same}) {overRows}"},
    {Int, "{count({Key})|sum({Small})} {overRows}"},
    {Decimal, "sum({Money}) {overRows}"},
    {Approx, "avg({{Int}|{Tame}}) {overRows}"},
};

}  // namespace

std::span<const Rule> rulesOf(RuleSet set) {
  switch (set) {
    case RuleSet::Constants:
      return kConstants;
    case RuleSet::Scalars:
      return kScalars;
    case RuleSet::Failing:
      return kFailing;
    case RuleSet::Aggregates:
      return kAggregates;
    case RuleSet::AnalyticScalars:
      return kAnalyticScalars;
    case RuleSet::AnalyticAggregates:
      return kAnalyticAggregates;
    case RuleSet::OrderedAggregates:
      return kOrderedAggregates;
    case RuleSet::Windows:
      return kWindows;
    case RuleSet::OrderedWindows:
      return kOrderedWindows;
  }
  return {};
}

std::span<const Phrase> phrases() { return kPhrases; }

}  // namespace kiln::differential
