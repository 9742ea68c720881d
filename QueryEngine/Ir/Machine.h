#pragma once

#include <string_view>
#include <vector>

#include "QueryEngine/Ir/Emitter.h"

// Operations beneath the Emitter's portable ones, from which the targets are built.

namespace kiln {

enum class AtomicOp : uint8_t { Add, MaxUnsigned, Or, Xor, Exchange };
enum class Ordering : uint8_t { Relaxed, Acquire, Release, Both };

/// `scope` is LLVM's name for the threads that take part; empty for all of the system.
/// The first two return the value that was there before.
Value atomicUpdate(AtomicOp op, const Value& address, const Value& operand, std::string_view scope);
Value atomicCompareExchange(const Value& address, const Value& expected, const Value& desired,
                            Ordering ordering, std::string_view scope);
Value atomicLoad(IrType type, const Value& address, Ordering ordering, std::string_view scope);
void atomicStore(const Value& address, const Value& value, Ordering ordering,
                 std::string_view scope);

/// A vector that is aligned only as its lanes are.
Value loadLanes(IrType vector, const Value& address);
/// The elements of a read-only array at a vector of indexes, which are not negative.
Value gatherLanes(IrType type, const Value& array, const Value& indexes);
/// Notes that a load's memory lies beside that of another, so that it is no traffic of its own.
Value besideAnother(const Value& load);
inline constexpr std::string_view kBesideAnother = "kiln.beside";
void storeUnaligned(const Value& address, const Value& value);
/// Asks for a line of memory, which need not exist.
void prefetchLine(const Value& address, bool forWriting);
void copyBytes(const Value& to, const Value& from, const Value& count);

/// The vector of kI16 or kI32 lanes 0, 1, 2, ...
Value laneNumbers(Emitter& emit, IrType vector);

/// Of two kI32s side by side, the 32 bits from `shift`, modulo 32, on.
Value bitsFrom(const Value& low, const Value& high, const Operand& shift);

Value withLane(const Value& vector, int lane, const Value& value);
/// `vector` with each lane moved up by one, and `first` in lane 0.
Value pushLane(const Value& vector, const Value& first);

/// `address` as a pointer that is known to lie in one of LLVM's address spaces.
Value pointerInSpace(const Value& address, unsigned space);
/// A new, uninitialised array in one of LLVM's address spaces, aligned to 16 bytes.
Value staticArray(Emitter& emit, size_t bytes, unsigned space);
void resizeArray(const Value& array, size_t bytes);
/// The same for the one array whose size the launch gives.
Value dynamicArray(Emitter& emit, unsigned space);

/// Each adds the module's entry, which calls the finished function of `emit` with the address of
/// its argument words. The host's passes its own second parameter on; the GPU's passes null.
void addHostEntry(Emitter& emit);
void addGpuEntry(Emitter& emit, size_t argumentWords);

}  // namespace kiln
