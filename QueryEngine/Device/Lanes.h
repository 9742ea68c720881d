#pragma once

#include <cstdint>

// Code for a warp of 32 lanes, which also runs on the CPU, one lane after another. A plain variable
// is the same in all lanes; only the functions that are passed a lane may tell them apart.
//
// A kernel is a struct of its arguments, with a `kName` and an `operator()(task)`, which one warp
// runs. One that has a type `Shared` gets one of those for each warp as well. A .cu file compiles
// kernels with `KILN_LANE_KERNEL`, and `runLanes` runs them on either target.

#ifdef __CUDA_ARCH__
#define KILN_UNROLL() _Pragma("unroll")
#else
#define KILN_UNROLL()
#endif

namespace kiln::lanes {

inline constexpr uint32_t kLanes = 32;
inline constexpr uint32_t kWarpsInBlock = 2;

template <typename Value>
struct PerLane;

#ifdef __CUDA_ARCH__

inline constexpr uint32_t kAll = ~0U;
inline uint32_t ownLane() { return __nvvm_read_ptx_sreg_tid_x() % kLanes; }
inline void meet() { __nvvm_bar_warp_sync(kAll); }

template <typename Value>
struct PerLane {
  Value own;
  const Value& operator[](uint32_t /*lane*/) const { return own; }
  void set(uint32_t lane, Value value) { own = lane == ownLane() ? value : own; }
};

template <typename Compute>
auto perLane(const Compute& compute) {
  return PerLane<decltype(compute(0U))>{compute(ownLane())};
}

template <typename Test>
uint32_t lanesWhere(const Test& test) {
  return __nvvm_vote_ballot_sync(kAll, test(ownLane()));
}

template <typename Value>
Value ofLane(const PerLane<Value>& values, uint32_t lane) {
  const auto move = [lane](uint64_t half) -> uint64_t {
    return static_cast<uint32_t>(
        __nvvm_shfl_sync_idx_i32(kAll, static_cast<uint32_t>(half), lane, kLanes - 1));
  };
  const auto bits = static_cast<uint64_t>(values.own);
  return static_cast<Value>(sizeof(Value) <= 4 ? move(bits) : move(bits) | move(bits >> 32) << 32);
}

template <typename Value, typename Choose>
PerLane<Value> shuffle(const PerLane<Value>& values, const Choose& choose) {
  return {ofLane(values, choose(ownLane()))};
}

inline uint64_t wordAt(const uint8_t* bytes) {
  const auto skew = static_cast<uint32_t>(reinterpret_cast<uint64_t>(bytes) % 8);
  const auto* words = reinterpret_cast<const uint64_t*>(bytes - skew);
  return words[0] >> 8 * skew | words[1] << 1 << (63 - 8 * skew);
}

inline uint32_t bitsAt(const uint8_t* bytes, uint32_t bit) {
  const auto skew = static_cast<uint32_t>(reinterpret_cast<uint64_t>(bytes) % 4);
  const auto* words = reinterpret_cast<const uint32_t*>(bytes - skew) + (bit + 8 * skew) / 32;
  return static_cast<uint32_t>((uint64_t{words[1]} << 32 | words[0]) >> (bit + 8 * skew) % 32);
}

inline void prefetch(const uint8_t* bytes) {
  asm volatile("prefetch.global.L1 [%0];" ::"l"(bytes));
}

template <typename Word>
Word peek(const Word* word) {
  return *word;
}

#else

inline void meet() {}

template <typename Value>
struct PerLane {
  Value all[kLanes];
  const Value& operator[](uint32_t lane) const { return all[lane]; }
  void set(uint32_t lane, Value value) { all[lane] = value; }
};

/// Goes from the last lane to the first, which shows up code that counts on their order.
template <typename Compute>
auto perLane(const Compute& compute) {
  PerLane<decltype(compute(0U))> values{};
  for (uint32_t lane = kLanes; lane-- > 0;) values.all[lane] = compute(lane);
  return values;
}

/// A bit for each lane that passes.
template <typename Test>
uint32_t lanesWhere(const Test& test) {
  uint32_t bits = 0;
  for (uint32_t lane = kLanes; lane-- > 0;) bits |= (test(lane) ? 1U : 0U) << lane;
  return bits;
}

template <typename Value>
Value ofLane(const PerLane<Value>& values, uint32_t lane) {
  return values[lane % kLanes];
}

/// Each lane gets the value of the lane that it chooses, modulo 32.
template <typename Value, typename Choose>
PerLane<Value> shuffle(const PerLane<Value>& values, const Choose& choose) {
  return perLane([&](uint32_t lane) { return ofLane(values, choose(lane)); });
}

/// At any address. These two may touch twice as many bytes as they give.
inline uint64_t wordAt(const uint8_t* bytes) {
  uint64_t word = 0;
  __builtin_memcpy(&word, bytes, sizeof word);
  return word;
}

/// The 32 bits from `bit` on.
inline uint32_t bitsAt(const uint8_t* bytes, uint32_t bit) {
  return static_cast<uint32_t>(wordAt(bytes + bit / 8) >> bit % 8);
}

inline void prefetch(const uint8_t* /*bytes*/) {}

/// Reads a word that other warps change, and may give an older value.
template <typename Word>
Word peek(const Word* word) {
  return __atomic_load_n(word, __ATOMIC_RELAXED);
}

#endif

inline uint32_t halfWordAt(const uint8_t* bytes) { return bitsAt(bytes, 0); }

/// For work that writes memory, which all lanes then see.
template <typename Work>
void eachLane(const Work& work) {
  meet();
  perLane([&](uint32_t lane) {
    work(lane);
    return true;
  });
  meet();
}

/// The same for one lane alone. All get its answer.
template <typename Work>
uint32_t oneLane(const Work& work) {
  meet();
  const auto answers = perLane([&](uint32_t lane) -> uint32_t { return lane == 0 ? work() : 0; });
  meet();
  return ofLane(answers, 0);
}

/// Of the lanes up to and with each.
template <typename Value>
PerLane<Value> runningSums(PerLane<Value> values) {
  KILN_UNROLL()
  for (uint32_t step = 1; step < kLanes; step *= 2) {
    const auto before = shuffle(values, [&](uint32_t lane) { return lane - step; });
    values =
        perLane([&](uint32_t lane) { return values[lane] + (lane < step ? 0 : before[lane]); });
  }
  return values;
}

template <typename Compute, typename Combine>
auto combineLanes(const Compute& compute, const Combine& combine) {
  auto values = perLane(compute);
  for (uint32_t step = 1; step < kLanes; step *= 2) {
    const auto other = shuffle(values, [&](uint32_t lane) { return lane ^ step; });
    values = perLane([&](uint32_t lane) { return combine(values[lane], other[lane]); });
  }
  return ofLane(values, 0);
}

template <typename Compute>
auto sumOfLanes(const Compute& compute) {
  return combineLanes(compute, [](auto a, auto b) { return a + b; });
}

/// For each lane's position, the first lane whose end lies beyond it.
template <typename Position>
PerLane<uint32_t> ownersOf(const Position& positionOf, const PerLane<uint32_t>& ends) {
  PerLane<uint32_t> owners{};
  KILN_UNROLL()
  for (uint32_t step = kLanes / 2; step > 0; step /= 2) {
    const auto end = shuffle(ends, [&](uint32_t lane) { return owners[lane] + step - 1; });
    owners = perLane(
        [&](uint32_t lane) { return owners[lane] + (end[lane] <= positionOf(lane) ? step : 0); });
  }
  return owners;
}

/// Asks for 32 times `stride` bytes.
inline void prefetchFrom(const uint8_t* bytes, uint32_t stride) {
  perLane([&](uint32_t lane) {
    prefetch(bytes + lane * stride);
    return true;
  });
}

template <typename Value>
constexpr Value lesser(Value a, Value b) {
  return b < a ? b : a;
}
template <typename Value>
constexpr Value greater(Value a, Value b) {
  return a < b ? b : a;
}

inline const uint8_t* asBytes(uint64_t address) {
  return reinterpret_cast<const uint8_t*>(address);
}

/// For up to 63.
constexpr uint64_t lowBits(uint32_t count) { return (uint64_t{1} << count) - 1; }
/// The position of the highest bit that is set; some is.
constexpr uint32_t highestBit(uint32_t bits) { return 31 - __builtin_clz(bits); }

// NOLINTBEGIN(readability-non-const-parameter): the built-ins write through them.
// Atomic changes. Each gives the value before.
template <typename Word>
Word fetchOr(Word* word, Word bits) {
  return __scoped_atomic_fetch_or(word, bits, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
}
template <typename Word>
Word fetchAnd(Word* word, Word bits) {
  return __scoped_atomic_fetch_and(word, bits, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
}
template <typename Word>
Word fetchAdd(Word* word, Word amount) {
  return __scoped_atomic_fetch_add(word, amount, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
}
/// Stores `value` if the word is 0.
template <typename Word>
Word claim(Word* word, Word value) {
  Word found = 0;
  __scoped_atomic_compare_exchange_n(word, &found, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED,
                                     __MEMORY_SCOPE_DEVICE);
  return found;
}
template <typename Word>
void raiseTo(Word* word, Word value) {
  if (peek(word) >= value) return;
  __scoped_atomic_fetch_max(word, value, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
}
// NOLINTEND(readability-non-const-parameter)

inline void storeWord(uint8_t* aligned, uint64_t word) {
  __builtin_memcpy(__builtin_assume_aligned(aligned, sizeof word), &word, sizeof word);
}

/// `from` may overlap `to` from above.
inline void copyBytes(uint8_t* to, const uint8_t* from, uint32_t count) {
  const auto copyFew = [&](uint32_t first, uint32_t end) {
    const auto bytes = perLane(
        [&](uint32_t lane) -> uint8_t { return first + lane < end ? from[first + lane] : 0; });
    eachLane([&](uint32_t lane) {
      if (first + lane < end) to[first + lane] = bytes[lane];
    });
  };
  const uint32_t head = lesser<uint32_t>(count, -reinterpret_cast<uint64_t>(to) % 8);
  const uint32_t tail = count - (count - head) % 8;
  copyFew(0, head);
  for (uint32_t done = head; done < tail; done += 8 * kLanes) {
    const auto words = perLane(
        [&](uint32_t lane) { return done + 8 * lane < tail ? wordAt(from + done + 8 * lane) : 0; });
    eachLane([&](uint32_t lane) {
      if (done + 8 * lane < tail) storeWord(to + done + 8 * lane, words[lane]);
    });
  }
  copyFew(tail, count);
}

template <typename Kernel>
concept HasShared = requires { typename Kernel::Shared; };

}  // namespace kiln::lanes
