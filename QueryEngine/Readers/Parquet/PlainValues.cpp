#include "QueryEngine/Readers/Parquet/PlainValues.h"

#include "QueryEngine/Readers/Parquet/Thrift.h"
#include "QueryEngine/Storage/Packing.h"
#include "Shared/Unsupported.h"

namespace kiln::parquet {
namespace {

/// Adds bit-packed deltas to `last`, one after another. `Word` holds one and seven more bits.
template <typename Word, typename Value>
void sumDeltas(const char* packed, unsigned bits, uint64_t least, uint64_t last,
               std::span<Value> sums) {
  const Word mask = (Word{1} << bits) - 1;
  for (size_t i = 0, bit = 0; i < sums.size(); ++i, bit += bits) {
    last += least + static_cast<uint64_t>(loadAt<Word>(packed + bit / 8) >> (bit % 8) & mask);
    sums[i] = static_cast<Value>(last);
  }
}

/// Takes integers in DELTA_BINARY_PACKED from the front of `bytes`. Sums wrap, as the format says.
template <typename Value>
void takeDeltas(std::string_view& bytes, std::span<Value> values) {
  const uint64_t blockValues = takeVarint(bytes);
  const uint64_t miniblocks = takeVarint(bytes);
  const uint64_t miniblockValues = miniblocks == 0 ? 0 : blockValues / miniblocks;
  if (miniblockValues == 0 || miniblockValues % 8 != 0 || blockValues > UINT32_MAX) {
    damaged("a page has impossible blocks of deltas");
  }
  if (takeVarint(bytes) != values.size()) damaged("a page has another number of deltas than rows");
  values[0] = static_cast<Value>(takeZigzag(bytes));
  for (size_t done = 1; done < values.size();) {
    const auto least = static_cast<uint64_t>(takeZigzag(bytes));
    for (const char width : takeBytes(bytes, miniblocks)) {
      if (done == values.size()) break;
      const auto bits = static_cast<uint8_t>(width);
      if (bits > 64) damaged("a page's deltas are too wide");
      const std::span sums = values.subspan(done, std::min(miniblockValues, values.size() - done));
      // A miniblock is padded to its full length, though not by every writer at a page's end.
      const uint64_t padded = std::min(miniblockValues * bits / 8, bytes.size());
      const char* packed = takeBytes(bytes, std::max(padded, (sums.size() * bits + 7) / 8)).data();
      const auto sum = bits <= 56 ? sumDeltas<uint64_t, Value> : sumDeltas<UInt128, Value>;
      sum(packed, bits, least, values[done - 1], sums);
      done += sums.size();
    }
  }
}

template <typename Value>
DeviceMemory integersOfDeltas(std::string_view bytes, size_t count) {
  const DeviceMemory plain = allocateHost(count * sizeof(Value));
  takeDeltas(bytes, std::span(static_cast<Value*>(plain.owner.get()), count));
  return plain;
}

/// Each string is a prefix of the one before, if `sharesPrefixes`, and then bytes of its own.
DeviceMemory stringsOfDeltas(std::string_view bytes, const Leaf& leaf, size_t count,
                             bool sharesPrefixes) {
  std::vector<uint32_t> shared(count);
  std::vector<uint32_t> own(count);
  if (sharesPrefixes) takeDeltas<uint32_t>(bytes, shared);
  takeDeltas<uint32_t>(bytes, own);

  const size_t lengthBytes = leaf.physical == Physical::Bytes ? 4 : 0;
  uint64_t total = 0;
  uint64_t left = bytes.size();
  for (uint64_t i = 0, length = 0; i < count; ++i) {
    if (shared[i] > length || own[i] > left) damaged("a string is cut off");
    left -= own[i];
    length = uint64_t{shared[i]} + own[i];
    if (lengthBytes == 0 && length != leaf.fixedBytes) damaged("a value has the wrong length");
    total += lengthBytes + length;
  }
  if (total > INT32_MAX) throw notSupported("a Parquet page with over 2 GiB of strings");

  const DeviceMemory plain = allocateHost(total);
  auto* to = static_cast<char*>(plain.owner.get());
  const char* previous = to;
  const char* from = bytes.data();
  for (size_t i = 0; i < count; ++i) {
    const uint32_t length = shared[i] + own[i];
    std::memcpy(to, &length, sizeof length);
    to += lengthBytes;
    if (shared[i] > 0) std::memcpy(to, previous, shared[i]);
    std::memcpy(to + shared[i], from, own[i]);
    from += own[i];
    previous = std::exchange(to, to + length);
  }
  return plain;
}

/// Stream k holds byte k of every value.
DeviceMemory joinStreams(std::string_view streams, size_t width, size_t count) {
  if (streams.size() != width * count) damaged("a page's streams are not as long as its rows");
  const DeviceMemory plain = allocateHost(streams.size());
  const auto join = [count](const char* __restrict from, auto bytes, char* __restrict to) {
    for (size_t i = 0; i < count; ++i) {
      for (size_t k = 0; k < bytes; ++k) to[i * bytes + k] = from[k * count + i];
    }
  };
  vectorized([&, to = static_cast<char*>(plain.owner.get())] {
    if (width == 4) return join(streams.data(), std::integral_constant<size_t, 4>(), to);
    if (width == 8) return join(streams.data(), std::integral_constant<size_t, 8>(), to);
    join(streams.data(), width, to);
  });
  return plain;
}

}  // namespace

uint64_t plainBytesOf(const Leaf& leaf) {
  if (leaf.physical == Physical::FixedBytes) return leaf.fixedBytes;
  if (leaf.physical == Physical::Int96) return 12;
  return leaf.physical == Physical::Int64 || leaf.physical == Physical::Double ? 8 : 4;
}

DeviceMemory toPlain(const Page& page, const Leaf& leaf, size_t count) {
  if (page.encoding == PageEncoding::Deltas) {
    return leaf.physical == Physical::Int32 ? integersOfDeltas<uint32_t>(page.values, count)
                                            : integersOfDeltas<uint64_t>(page.values, count);
  }
  if (page.encoding != PageEncoding::SplitBytes) {
    return stringsOfDeltas(page.values, leaf, count, page.encoding == PageEncoding::DeltaStrings);
  }
  return joinStreams(page.values, plainBytesOf(leaf), count);
}

}  // namespace kiln::parquet
