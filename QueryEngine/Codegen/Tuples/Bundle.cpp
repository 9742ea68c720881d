#include "QueryEngine/Codegen/Tuples/Bundle.h"

#include <algorithm>
#include <bit>

namespace kiln {

Bundle::Bundle(Layout& layout, std::vector<Cell> cells) {
  constexpr unsigned kLineBytes = 64;
  const auto bytesOf = [](const Cell& cell) { return cell.array->type.bytes(); };
  std::ranges::stable_sort(cells, std::greater(), bytesOf);
  for (auto next = cells.begin(); next != cells.end();) {
    Word& word = words_.emplace_back();
    unsigned bytes = 0;
    for (; next != cells.end() && bytes + bytesOf(*next) <= kLineBytes; ++next) {
      bytes += bytesOf(word.cells.emplace_back(*next));
    }
    bytes = std::min(std::bit_ceil(bytes), (bytes + 15) / 16 * 16);
    word.array = layout.addArray(IrType::integer(8 * static_cast<int>(bytes)));
  }
}

std::vector<Cell> Bundle::encode() const {
  std::vector<Cell> encoded;
  for (const auto& [array, cells] : words_) {
    Value all = cells[0].value.emitter().constant(array->type, 0);
    for (int shift = 0; const Cell& cell : cells) {
      const IrType bits = IrType::integer(cell.array->type.bits);
      all = all | (cell.value.bitcast(bits).toUnsigned(array->type) << shift);
      shift += bits.bits;
    }
    encoded.push_back({array, all});
  }
  return encoded;
}

void Bundle::prefetch(PipelineBuilder& kernel, const Value& index) const {
  for (const Word& word : words_) word.array->prefetchRecord(kernel, index);
}

std::vector<Cell> Bundle::load(PipelineBuilder& kernel, const Value& index) const {
  std::vector<Cell> loaded;
  for (const auto& [array, cells] : words_) {
    const Value all = array->load(kernel, index);
    for (int shift = 0; const Cell& cell : cells) {
      const IrType bits = IrType::integer(cell.array->type.bits);
      loaded.push_back(
          {cell.array, shiftRightUnsigned(all, shift).to(bits).bitcast(cell.array->type)});
      shift += bits.bits;
    }
  }
  return loaded;
}

}  // namespace kiln
