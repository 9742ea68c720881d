#include "QueryEngine/Arrow/MapStrings.h"

#include <nanoarrow/nanoarrow.hpp>

namespace kiln {

void mapStrings(const ArrowSchema& field, ArrowArray& strings,
                FunctionRef<std::string(std::string_view)> change) {
  nanoarrow::UniqueArrayView view;
  NANOARROW_THROW_NOT_OK(ArrowArrayViewInitFromSchema(view.get(), &field, nullptr));
  NANOARROW_THROW_NOT_OK(ArrowArrayViewSetArray(view.get(), &strings, nullptr));
  nanoarrow::UniqueArray changed;
  NANOARROW_THROW_NOT_OK(ArrowArrayInitFromSchema(changed.get(), &field, nullptr));
  NANOARROW_THROW_NOT_OK(ArrowArrayStartAppending(changed.get()));
  for (int64_t row = 0; row < strings.length; ++row) {
    const ArrowStringView old = ArrowArrayViewGetStringUnsafe(view.get(), row);
    const std::string text = change({old.data, static_cast<size_t>(old.size_bytes)});
    NANOARROW_THROW_NOT_OK(
        ArrowArrayAppendString(changed.get(), {text.data(), static_cast<int64_t>(text.size())}));
  }
  NANOARROW_THROW_NOT_OK(ArrowArrayFinishBuildingDefault(changed.get(), nullptr));
  strings.release(&strings);
  changed.move(&strings);
}

}  // namespace kiln
