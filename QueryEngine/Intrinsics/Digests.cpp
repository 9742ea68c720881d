// MD5 (RFC 1321), SHA-256 (FIPS 180-4) and DuckDB's hash of strings. Each takes a text piece by
// piece, and every piece but the last is whole blocks.

#include "QueryEngine/Intrinsics/Bytes.h"

using namespace kiln::runtime;

namespace {

/// Calls `compress` with the 8 little-endian words of each block. The last piece is padded, and
/// ends in `lastWord`.
template <typename Compress>
void forEachBlock(const Byte* piece, int32_t size, bool isLast, uint64_t lastWord,
                  Compress compress) {
  const int32_t end = isLast ? (size + 8) / 64 * 64 + 64 : size;
#pragma nounroll
  for (int32_t block = 0; block < end; block += 64) {
    uint64_t words[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int32_t left = size - block - 8 * i;
      words[i] = left > 0 ? loadWord(piece + block + 8 * i) & firstBytes(left) : 0;
      if (left >= 0 && left < 8) words[i] |= uint64_t{0x80} << (8 * left);
    }
    if (isLast && block + 64 == end) words[7] = lastWord;
    compress(words);
  }
}

uint32_t halfOf(const uint64_t* words, int i) {
  return static_cast<uint32_t>(words[i / 2] >> (i % 2 * 32));
}

uint32_t rotate(uint32_t x, int right) { return __builtin_rotateright32(x, right); }

}  // namespace

extern "C" {

/// `at` is the piece's offset in the text. After the last, `state` has the digest's 16 bytes.
[[gnu::noinline]] void kiln_md5(uint32_t* state, const Byte* piece, int32_t at, int32_t size,
                                int32_t isLast) {
  constexpr uint32_t kStart[] = {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476};
  constexpr uint32_t kSines[] = {
      0xd76aa478, 0xe8c7b756, 0x242070db, 0xc1bdceee, 0xf57c0faf, 0x4787c62a, 0xa8304613,
      0xfd469501, 0x698098d8, 0x8b44f7af, 0xffff5bb1, 0x895cd7be, 0x6b901122, 0xfd987193,
      0xa679438e, 0x49b40821, 0xf61e2562, 0xc040b340, 0x265e5a51, 0xe9b6c7aa, 0xd62f105d,
      0x02441453, 0xd8a1e681, 0xe7d3fbc8, 0x21e1cde6, 0xc33707d6, 0xf4d50d87, 0x455a14ed,
      0xa9e3e905, 0xfcefa3f8, 0x676f02d9, 0x8d2a4c8a, 0xfffa3942, 0x8771f681, 0x6d9d6122,
      0xfde5380c, 0xa4beea44, 0x4bdecfa9, 0xf6bb4b60, 0xbebfbc70, 0x289b7ec6, 0xeaa127fa,
      0xd4ef3085, 0x04881d05, 0xd9d4d039, 0xe6db99e5, 0x1fa27cf8, 0xc4ac5665, 0xf4292244,
      0x432aff97, 0xab9423a7, 0xfc93a039, 0x655b59c3, 0x8f0ccc92, 0xffeff47d, 0x85845dd1,
      0x6fa87e4f, 0xfe2ce6e0, 0xa3014314, 0x4e0811a1, 0xf7537e82, 0xbd3af235, 0x2ad7d2bb,
      0xeb86d391};
  constexpr int kShifts[4][4] = {{7, 12, 17, 22}, {5, 9, 14, 20}, {4, 11, 16, 23}, {6, 10, 15, 21}};
  uint32_t sums[4];
  for (int i = 0; i < 4; ++i) sums[i] = at == 0 ? kStart[i] : state[i];
  forEachBlock(piece, size, isLast != 0, (uint64_t{1} * at + size) * 8, [&](const uint64_t* words) {
    uint32_t v[4] = {sums[0], sums[1], sums[2], sums[3]};
#pragma unroll
    for (int i = 0; i < 64; ++i) {
      const auto of = [&](int k) -> uint32_t& { return v[(k + 64 - i) % 4]; };
      const uint32_t mixed[] = {of(3) ^ (of(1) & (of(2) ^ of(3))),
                                (of(3) & of(1)) + (~of(3) & of(2)), of(1) ^ of(2) ^ of(3),
                                of(2) ^ (of(1) | ~of(3))};
      const int word[] = {i, 5 * i + 1, 3 * i + 5, 7 * i};
      of(0) = of(1) + rotate(of(0) + kSines[i] + halfOf(words, word[i / 16] % 16) + mixed[i / 16],
                             32 - kShifts[i / 16][i % 4]);
    }
    for (int i = 0; i < 4; ++i) sums[i] += v[i];
  });
  for (int i = 0; i < 4; ++i) state[i] = sums[i];
}

/// The same, for 32 bytes.
[[gnu::noinline]] void kiln_sha256(uint32_t* state, const Byte* piece, int32_t at, int32_t size,
                                   int32_t isLast) {
  constexpr uint32_t kStart[] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                                 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
  constexpr uint32_t kRoots[] = {
      0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4,
      0xab1c5ed5, 0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe,
      0x9bdc06a7, 0xc19bf174, 0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f,
      0x4a7484aa, 0x5cb0a9dc, 0x76f988da, 0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7,
      0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967, 0x27b70a85, 0x2e1b2138, 0x4d2c6dfc,
      0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85, 0xa2bfe8a1, 0xa81a664b,
      0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070, 0x19a4c116,
      0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
      0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7,
      0xc67178f2};
  uint32_t sums[8];
  for (int i = 0; i < 8; ++i) sums[i] = at == 0 ? kStart[i] : __builtin_bswap32(state[i]);
  forEachBlock(piece, size, isLast != 0, __builtin_bswap64((uint64_t{1} * at + size) * 8),
               [&](const uint64_t* words) {
                 uint32_t v[8];
                 uint32_t w[16];
                 for (int i = 0; i < 8; ++i) v[i] = sums[i];
#pragma unroll
                 for (int i = 0; i < 64; ++i) {
                   if (i < 16) {
                     w[i] = __builtin_bswap32(halfOf(words, i));
                   } else {
                     const uint32_t x = w[(i - 15) % 16];
                     const uint32_t y = w[(i - 2) % 16];
                     w[i % 16] += w[(i - 7) % 16] + (rotate(x, 7) ^ rotate(x, 18) ^ x >> 3) +
                                  (rotate(y, 17) ^ rotate(y, 19) ^ y >> 10);
                   }
                   const auto of = [&](int k) -> uint32_t& { return v[(k + 64 - i) % 8]; };
                   of(7) += (rotate(of(4), 6) ^ rotate(of(4), 11) ^ rotate(of(4), 25)) +
                            (of(6) ^ (of(4) & (of(5) ^ of(6)))) + kRoots[i] + w[i % 16];
                   of(3) += of(7);
                   of(7) += (rotate(of(0), 2) ^ rotate(of(0), 13) ^ rotate(of(0), 22)) +
                            ((of(0) & of(1)) | (of(2) & (of(0) | of(1))));
                 }
                 for (int i = 0; i < 8; ++i) sums[i] += v[i];
               });
  for (int i = 0; i < 8; ++i) state[i] = __builtin_bswap32(sums[i]);
}

uint64_t kiln_fold_words(uint64_t hash, const Byte* piece, int32_t size) {
  for (int32_t at = 0; at < size; at += 8)
    hash = (hash ^ (loadWord(piece + at) & firstBytes(size - at))) * 0xd6e8feb86659fd93;
  return hash;
}

}  // extern "C"
