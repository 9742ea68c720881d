#include "QueryEngine/Readers/ArrowFiles.h"

#include <nanoarrow/nanoarrow_ipc.hpp>

#include <algorithm>
#include <cstring>
#include <deque>
#include <filesystem>
#include <fstream>

#include "QueryEngine/Arrow/ArrowImport.h"
#include "QueryEngine/Arrow/ArrowStream.h"
#include "QueryEngine/Readers/ChainedSource.h"
#include "QueryEngine/Readers/Credentials.h"
#include "QueryEngine/Readers/RemoteFile.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

constexpr std::string_view kIpcMagic = "ARROW1";
constexpr std::string_view kIpcMarker = "\xFF\xFF\xFF\xFF";  ///< Before the length of each message.
constexpr uint64_t kIpcPartBytes = uint64_t{16} << 20;

struct IpcMessage {
  uint64_t offset;
  uint64_t bytes;
};

uint64_t lengthAt(std::string_view bytes, size_t offset) {
  uint32_t length = 0;
  std::memcpy(&length, &bytes[offset], sizeof length);
  return length;
}

ArrowBufferView viewOf(std::string_view bytes) { return {{bytes.data()}, std::ssize(bytes)}; }

/// A file, as a list of parts, each of which is a stream of its own after the schema: the
/// dictionaries that it needs, and some batches.
class IpcFile {
 public:
  IpcFile(const std::string& path, const FileWatch& watch, const StopToken& stop)
      : path_(path), watch_(watch.only(path)) {
    std::error_code error;
    const Location location = watch.locationOf(path);
    if (location.remote) remote_.emplace(location);
    size_ = remote_ ? location.remote->bytes() : std::filesystem::file_size(path, error);
    if (error) fail(error.message());
    nanoarrow::ipc::UniqueDecoder decoder;
    if (ArrowIpcDecoderInit(decoder.get()) != 0) throw std::bad_alloc();
    std::ifstream local = openLocal();
    if (textAt(local, 0, 8).starts_with(kIpcMagic)) {
      listFile(local, *decoder.get());
    } else {
      listStream(local, *decoder.get(), stop);
    }
  }

  [[noreturn]] void fail(std::string_view cause) const { cannotRead(path_, cause); }

  const std::vector<std::vector<IpcMessage>>& parts() const { return parts_; }

  Owned<ArrowArrayStream> open(std::span<const IpcMessage> messages) const {
    nanoarrow::UniqueBuffer bytes;
    std::ifstream local = openLocal();
    uint64_t total = schema_.size();
    for (const IpcMessage& message : messages) total += message.bytes;
    if (ArrowBufferResize(bytes.get(), static_cast<int64_t>(total), 0) != 0) throw std::bad_alloc();
    char* to = std::ranges::copy(schema_, reinterpret_cast<char*>(bytes->data)).out;
    for (const auto [offset, size] : messages) {
      const std::span message(std::exchange(to, to + size), size);
      read(local, offset, message);
      // nanoarrow would take this for the end of the rows.
      if (lengthAt({message.data(), size}, 4) == 0) fail("it is damaged");
    }
    if (!watch_.localAreUnchanged()) fail("it changed while it was read. Run the statement again");

    nanoarrow::ipc::UniqueInputStream input;
    ArrowArrayStream stream{};
    if (ArrowIpcInputStreamInitBuffer(input.get(), bytes.get()) != 0 ||
        ArrowIpcArrayStreamReaderInit(&stream, input.get(), nullptr) != 0) {
      throw std::bad_alloc();
    }
    return Owned<ArrowArrayStream>(&stream);
  }

  std::vector<Field> fields() const {
    Owned<ArrowArrayStream> stream = open({});
    return namingFile(path_, [&] { return arrowFields(*schemaOf(*stream.get())); });
  }

  const std::string& path() const { return path_; }

 private:
  std::ifstream openLocal() const {
    return remote_ ? std::ifstream() : std::ifstream(path_, std::ios::binary);
  }

  void read(std::ifstream& local, uint64_t offset, std::span<char> to) const {
    if (remote_) {
      for (const auto next = remote_->open(offset); !to.empty();) to = to.subspan(next(to));
    } else if (!local.seekg(static_cast<int64_t>(offset)).read(to.data(), std::ssize(to))) {
      fail(local.is_open() ? "it changed while it was read. Run the statement again"
                           : "it cannot be opened");
    }
  }

  std::string textAt(std::ifstream& local, uint64_t offset, uint64_t bytes) const {
    if (offset > size_ || bytes > size_ - offset) fail("it is cut off, or no Arrow IPC file");
    std::string text(bytes, '\0');
    read(local, offset, text);
    return text;
  }

  void check(ArrowErrorCode code, const ArrowError& error) const {
    if (code != NANOARROW_OK) fail(concat("it is damaged (", &error.message[0], ')'));
  }

  void addBatch(IpcMessage batch, const std::vector<IpcMessage>& dictionaries) {
    // Each part reads the dictionaries again, so it has no fewer bytes of rows.
    if (parts_.empty() || batchBytes_ >= std::max(kIpcPartBytes, dictionaryBytes_)) {
      parts_.push_back(dictionaries);
      batchBytes_ = 0;
    }
    parts_.back().push_back(batch);
    batchBytes_ += batch.bytes;
  }

  void listStream(std::ifstream& local, ArrowIpcDecoder& decoder, const StopToken& stop) {
    std::vector<IpcMessage> dictionaries;
    uint64_t at = 0;
    for (; at < size_; stop.check()) {
      const std::string prefix = textAt(local, at, 8);
      if (!prefix.starts_with(kIpcMarker)) fail("it is damaged, or no Arrow IPC file");
      if (lengthAt(prefix, 4) == 0) break;
      const std::string header = textAt(local, at, 8 + lengthAt(prefix, 4));
      ArrowError error{};
      check(ArrowIpcDecoderVerifyHeader(&decoder, viewOf(header), &error), error);
      const auto body = static_cast<uint64_t>(decoder.body_size_bytes);
      if (body > size_ - at - header.size()) fail("it is cut off");
      const IpcMessage message{at, header.size() + body};
      if (std::exchange(at, at + message.bytes) == 0) {
        schema_ = header;
      } else if (decoder.message_type == NANOARROW_IPC_MESSAGE_TYPE_DICTIONARY_BATCH) {
        dictionaries.push_back(message);
        dictionaryBytes_ += message.bytes;
        if (!parts_.empty()) parts_.back().push_back(message);
      } else {
        addBatch(message, dictionaries);
      }
    }
    if (at + 8 < size_) fail("more follows the end of its stream");
  }

  void listFile(std::ifstream& local, ArrowIpcDecoder& decoder) {
    const std::string tail = textAt(local, size_ - 10, 10);
    if (!tail.ends_with(kIpcMagic)) fail("it is cut off");
    const uint64_t footerAt = size_ - tail.size() - lengthAt(tail, 0);
    const std::string footer = textAt(local, footerAt, size_ - footerAt);
    ArrowError error{};
    check(ArrowIpcDecoderVerifyFooter(&decoder, viewOf(footer), &error), error);
    check(ArrowIpcDecoderDecodeFooter(&decoder, viewOf(footer), &error), error);

    uint64_t schemaEnd = footerAt;
    const auto messagesIn = [&](const ArrowBuffer& list) {
      std::vector<IpcMessage> messages;
      const auto* blocks = reinterpret_cast<const ArrowIpcFileBlock*>(list.data);
      for (const auto& block : std::span(blocks, list.size_bytes / sizeof *blocks)) {
        const auto offset = static_cast<uint64_t>(block.offset);
        const uint64_t bytes = static_cast<uint64_t>(block.body_length) + block.metadata_length;
        if (offset > footerAt || bytes > footerAt - offset || bytes < 8) fail("it is damaged");
        schemaEnd = std::min(schemaEnd, offset);
        messages.push_back({offset, bytes});
      }
      return messages;
    };
    const std::vector<IpcMessage> dictionaries = messagesIn(decoder.footer->dictionary_blocks);
    for (const IpcMessage& dictionary : dictionaries) dictionaryBytes_ += dictionary.bytes;
    for (const IpcMessage& batch : messagesIn(decoder.footer->record_batch_blocks))
      addBatch(batch, dictionaries);

    // A writer may pad the magic further, and Polars gives this message no prefix.
    schema_ = textAt(local, 8, schemaEnd - 8);
    schema_.erase(0, std::min(schema_.find_first_not_of('\0'), schema_.size()) / 8 * 8);
    if (schema_.size() >= 8 && schema_.starts_with(kIpcMarker)) {
      schema_ = schema_.substr(0, 8 + lengthAt(schema_, 4));
    } else {
      const auto length = static_cast<uint32_t>(schema_.size());
      schema_ =
          concat(kIpcMarker, std::string_view(reinterpret_cast<const char*>(&length), 4), schema_);
    }
  }

  std::string path_;
  FileWatch watch_;
  std::optional<RemoteCopy> remote_;
  uint64_t size_ = 0;
  std::string schema_;  ///< Its message.
  std::vector<std::vector<IpcMessage>> parts_;
  uint64_t batchBytes_ = 0;  ///< Of the last of those.
  uint64_t dictionaryBytes_ = 0;
};

class IpcSource final : public ColumnSource, public std::enable_shared_from_this<IpcSource> {
 public:
  IpcSource(const std::vector<std::string>& paths, const FileWatch& watch, const StopToken& stop) {
    const auto spell = [](const std::vector<Field>& fields) {
      return join(fields, ", ",
                  [](const Field& f) { return concat(quoteName(f.name), ' ', f.type.name()); });
    };
    for (const std::string& path : paths) {
      const IpcFile& file = files_.emplace_back(path, watch, stop);
      const std::vector<Field> fields = file.fields();
      if (files_.size() == 1) schema_ = fields;
      if (spell(fields) != spell(schema_)) {
        file.fail(
            concat("its columns are ", spell(fields), ", unlike those of ", plainPath(paths[0])));
      }
      for (const auto& part : file.parts()) parts_.emplace_back(&file, part);
    }
  }

  const std::vector<Field>& schema() const override { return schema_; }
  size_t parts() const override { return parts_.size(); }
  std::optional<uint64_t> rows() const override { return std::nullopt; }
  bool concurrent() const override { return true; }
  Waves waves() const override { return Waves::Always; }

  std::shared_ptr<ColumnSource> wave(uint64_t& part, std::span<const size_t> fields,
                                     uint64_t bytes) override {
    const size_t first = part;
    for (uint64_t taken = 0; taken < bytes && part < parts(); ++part) {
      for (const IpcMessage& message : parts_[part].second)
        taken += message.bytes * fields.size() / schema_.size() + 1;
    }
    return part > first ? partsOf(shared_from_this(), first, part) : nullptr;
  }

  Owned<ArrowArrayStream> read(size_t part, std::span<const size_t> fields,
                               const StopToken& /*stop*/) override {
    const auto [file, messages] = parts_[part];
    const auto stream = std::make_shared<Owned<ArrowArrayStream>>(file->open(messages));
    const std::vector chosen(fields.begin(), fields.end());
    const auto choose = [chosen]<typename Struct>(Owned<Struct> all) {
      if (!all) return all;
      const auto owner = std::make_shared<Owned<Struct>>(std::move(all));
      return borrow(**owner, owner, &chosen);
    };
    return functionStream(
        [=] { return choose(schemaOf(*stream->get())); },
        [=, path = file->path(), columns = schema_.size()] {
          return choose(namingFile(path, [&] { return nextBatch(*stream->get(), columns); }));
        });
  }

 private:
  std::deque<IpcFile> files_;
  std::vector<Field> schema_;
  std::vector<std::pair<const IpcFile*, std::span<const IpcMessage>>> parts_;
};

}  // namespace

std::shared_ptr<ColumnSource> openArrowFiles(const std::vector<std::string>& paths,
                                             const FileWatch& watch, const StopToken& stop) {
  return std::make_shared<IpcSource>(paths, watch, stop);
}

}  // namespace kiln
