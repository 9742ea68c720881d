#include "QueryEngine/Toolkit/PatternKernels.h"

#include <algorithm>
#include <cstddef>

#include "CudaMgr/Sizes.h"

namespace kiln::device {
namespace {

/// A unit is this many bytes, or one.
constexpr size_t kWideUnit = 16;

enum PatternWord : uint8_t {
  kOriginWord,
  kOffsetWord,
  kBaseWord,
  kFindingsWord,
  kJobsWord,
  kPatternWords
};

uint64_t shiftRightUnsigned(uint64_t word, int bits) { return word >> bits; }

/// For the host and for generated code alike, as is the next.
template <typename Word>
Word scramble(const Word& word) {
  const Word once = word * uint64_t{0x9E3779B97F4A7C15};
  const Word twice = (once ^ shiftRightUnsigned(once, 32)) * uint64_t{0xD6E8FEB86659FD93};
  return twice ^ shiftRightUnsigned(twice, 32);
}

template <typename Word>
Word patternWord(DataPattern::Kind kind, const Word& base, const Word& index) {
  if (kind == DataPattern::Kind::Constant) return base;
  return kind == DataPattern::Kind::Counting ? base + index : scramble<Word>(base + index);
}

/// The unit at `offset` as kI64 words: two whole ones, or one that holds a byte.
std::vector<Value> expectedWords(DataPattern::Kind kind, const Value& base, const Value& offset,
                                 size_t unitBytes) {
  const Value index = shiftRightUnsigned(offset, 3);
  const Value word = patternWord(kind, base, index);
  if (unitBytes == 1) return {shiftRightUnsigned(word, (offset & 7) * 8) & 0xFF};
  return {word, patternWord(kind, base, index + 1)};
}

std::vector<Value> loadWords(const Value& address, size_t unitBytes) {
  Emitter& emit = address.emitter();
  const Value unit = emit.load(unitType(unitBytes), address);
  if (unitBytes == 1) return {unit.toUnsigned(kI64)};
  return {emit.extractLane(unit, 0), emit.extractLane(unit, 1)};
}

void storeWords(const Value& address, const std::vector<Value>& words) {
  Emitter& emit = address.emitter();
  if (words.size() == 1) {
    emit.store(address, words[0].to(kI8));
  } else {
    const Value both = words[0].toUnsigned(kI128) | (words[1].toUnsigned(kI128) << 64);
    emit.store(address, both.bitcast(unitType(kWideUnit)));
  }
}

void noteMismatch(const UnitCode& code, const Value& finding, const Value& offset,
                  const Value& actual, const Value& difference) {
  Value wrongBytes = difference;
  for (const int bits : {4, 2, 1}) wrongBytes = wrongBytes | shiftRightUnsigned(wrongBytes, bits);
  atomicUpdate(AtomicOp::Add, finding + offsetof(PatternFinding, errors),
               countOnes(wrongBytes & 0x0101010101010101), code.atomicScope);
  const Value byte = countTrailingZeros(difference) >> 3;
  const Value first = ((offset + byte) << 8) | (shiftRightUnsigned(actual, byte * 8) & 0xFF);
  atomicUpdate(AtomicOp::MaxUnsigned, finding + offsetof(PatternFinding, first), ~first,
               code.atomicScope);
}

}  // namespace

uint64_t patternBase(const DataPattern& pattern, uint64_t generation) {
  const uint64_t value = pattern.value + generation;
  return pattern.kind == DataPattern::Kind::Random ? scramble(~value) : value;
}

uint64_t DataPattern::wordAt(uint64_t index, uint64_t generation) const {
  return patternWord(kind, patternBase(*this, generation), index);
}

uint8_t DataPattern::byteAt(uint64_t offset, uint64_t generation) const {
  return static_cast<uint8_t>(wordAt(offset / 8, generation) >> (offset % 8 * 8));
}

void PatternKernels::fill(const Stream& stream, const Range& range) {
  run(Task::Fill, stream, range, 0);
}

void PatternKernels::check(const Stream& stream, const Range& range, uint64_t finding) {
  run(Task::Check, stream, range, finding);
}

void PatternKernels::checkChunks(const Stream& stream, uint64_t origin, uint64_t jobs, size_t count,
                                 uint64_t findings) {
  const size_t unitBytes = (origin | chunkBytes_) % kWideUnit == 0 ? kWideUnit : 1;
  kernel(Task::CheckChunks, unitBytes)
      .launch(stream, count * chunkBytes_ / unitBytes, {origin, 0, 0, findings, jobs});
}

void PatternKernels::run(Task task, const Stream& stream, const Range& range, uint64_t finding) {
  const auto launch = [&](size_t unitBytes, uint64_t begin, uint64_t end) {
    if (begin == end) return;
    kernel(task, unitBytes)
        .launch(stream, (end - begin) / unitBytes, {range.origin, begin, range.base, finding, 0});
  };
  const uint64_t end = range.offset + range.bytes;
  const uint64_t wideBegin =
      range.origin % kWideUnit == 0 ? std::min(roundUp(range.offset, kWideUnit), end) : end;
  const uint64_t wideEnd = end - (end - wideBegin) % kWideUnit;
  launch(1, range.offset, wideBegin);
  launch(kWideUnit, wideBegin, wideEnd);
  launch(1, wideEnd, end);
}

const UnitKernel& PatternKernels::kernel(Task task, size_t unitBytes) {
  const std::scoped_lock lock(mutex_);
  const auto body = [&](const UnitCode& code) { emitBody(task, unitBytes, code); };
  return kernels_
      .try_emplace({task, unitBytes}, device_, task == Task::Fill ? "fillPattern" : "validate",
                   kPatternWords, 4, body)
      .first->second;
}

void PatternKernels::emitBody(Task task, size_t unitBytes, const UnitCode& code) const {
  struct Place {
    Value offset;
    Value base;
    Value finding;
    std::vector<Value> actual;
  };
  Emitter& emit = code.emit;
  std::vector<Place> places;
  for (const UnitCode::Unit& unit : code.units) {
    Place place{code.words[kOffsetWord] + unit.index * unitBytes, code.words[kBaseWord],
                code.pointers[kFindingsWord]};
    if (task == Task::CheckChunks) {
      const Value number = divideUnsigned(unit.index, chunkBytes_ / unitBytes);
      const Value job = code.pointers[kJobsWord] + number * sizeof(PatternJob);
      place.offset = emit.loadInvariant(kI64, job + offsetof(PatternJob, offset)) +
                     (unit.index * unitBytes - number * chunkBytes_);
      place.base = emit.loadInvariant(kI64, job + offsetof(PatternJob, base));
      place.finding = place.finding + number * sizeof(PatternFinding);
    }
    const Value address = code.pointers[kOriginWord] + place.offset;
    if (task == Task::Fill) {
      storeWords(address, expectedWords(kind_, place.base, place.offset, unitBytes));
    } else {
      place.actual = loadWords(address, unitBytes);
      places.push_back(place);
    }
  }
  if (task == Task::Fill) return;

  // One branch for all units keeps their loads ahead of it.
  std::vector<Value> differences;
  Value any = emit.constant(kI64, 0);
  for (const Place& place : places) {
    const std::vector<Value> expected = expectedWords(kind_, place.base, place.offset, unitBytes);
    for (size_t w = 0; w < expected.size(); ++w) {
      any = any | differences.emplace_back(place.actual[w] ^ expected[w]);
    }
  }
  emit.ifRarely(any != 0, [&] {
    const size_t words = differences.size() / places.size();
    for (size_t i = 0; i < differences.size(); ++i) {
      const Place& place = places[i / words];
      emit.ifThen(code.units[i / words].isNew & (differences[i] != 0), [&] {
        noteMismatch(code, place.finding, place.offset + i % words * sizeof(uint64_t),
                     place.actual[i % words], differences[i]);
      });
    }
  });
}

}  // namespace kiln::device
