#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/cpu/linalg_batched/Register.h>
#include <ATen/native/linalg_batched/kernels/Elementwise.h>

#if AT_BATCHED_LANES_ENABLED()

#include <ATen/native/cpu/linalg_batched/BlockReader.h>
#include <ATen/native/cpu/linalg_batched/ElementwiseLoops.h>

#include <numeric>

// See Note [Elementwise ops on small matrices].

namespace at::native::batched {
namespace {

constexpr int64_t kUsualBlock = 512;

// A block has the whole of each dimension before `cut`, and a part of that one.
struct Blocks {
  size_t cut = 1;
  // The number of elements before `cut`.
  int64_t inner;
  // The size of a part, the number of parts, and the size of the last.
  int64_t part, parts, last;
  int64_t count;

  Blocks(const ElementwiseCall& call, int64_t usual) : inner(call.sizes[0]) {
    // A whole matrix may be larger than the usual block, so that it is
    // transposed in one piece.
    constexpr int64_t kLargestMatrix = 4096, kFewestRows = 8;
    const auto& sizes = call.sizes;
    const bool transposes = inner >= 4 &&
        std::any_of(call.inputs.begin(), call.inputs.end(), [](const auto& x) {
                              return x.strides[0] > 1;
                            });
    while (cut + 1 < sizes.size() &&
           inner * sizes[cut] <=
               (cut == 1 && transposes ? kLargestMatrix : usual)) {
      inner *= sizes[cut++];
    }
    const int64_t size = sizes[cut];
    const bool cuts_rows = cut == 1 && inner * kFewestRows <= 2 * usual;
    part = std::min(
        size, std::max<int64_t>(usual / inner, cuts_rows ? kFewestRows : 1));
    // Parts of whole vectors keep the loop aligned, and leave it no tail.
    constexpr int64_t kWidestVector = 16;
    const int64_t step = kWidestVector / std::gcd(inner, kWidestVector);
    if (step < part && part < size) {
      part -= part % step;
    }
    count = parts = at::divup(size, part);
    last = size - (parts - 1) * part;
    for (size_t d = cut + 1; d < sizes.size(); ++d) {
      count *= sizes[d];
    }
  }

  int64_t size(bool is_short) const {
    return inner * (is_short ? last : part);
  }
};

// Reads the usual blocks, and the last along the cut if that is shorter.
struct Readers {
  BlockReader readers[2];

  // layout_of(length) is the layout of a block with that part of the cut.
  template <typename F>
  Readers(
      const Blocks& blocks,
      int64_t element_size,
      int64_t uses,
      const F& layout_of) {
    readers[0] = BlockReader(layout_of(blocks.part), element_size, uses);
    if (blocks.last != blocks.part) {
      readers[1] = BlockReader(
          layout_of(blocks.last), element_size, uses / blocks.parts);
    }
  }

  const BlockReader& operator[](bool is_short) const {
    return readers[is_short];
  }
};

// Where an input's blocks are put before they are combined.
enum class Staging {
  // In scratch memory, unless they are dense already.
  IfNeeded,
  // In scratch memory.
  Always,
  // In the output, which leaves nothing to combine.
  Output,
};

// The walk over a call's blocks. Each input has its place in a thread's scratch
// memory, after that of the input before it.
class Walk {
 public:
  Walk(const ElementwiseCall& call, const Blocks& blocks)
      : call_(call), blocks_(blocks) {
    inputs_.reserve(call.inputs.size());
    for (const auto& input : call.inputs) {
      const auto layout_of = [&](int64_t length) {
        BlockLayout layout{input.row, {}};
        for (size_t d = input.row.empty() ? 0 : 1; d <= blocks.cut; ++d) {
          layout.dims.push_back(
              {d < blocks.cut ? call.sizes[d] : length, input.strides[d]});
        }
        return layout;
      };
      // A broadcast block is gathered only once.
      const int64_t stride = input.strides[blocks.cut];
      const int64_t uses = blocks.count / (stride == 0 ? blocks.parts : 1);
      inputs_.push_back(
          {Readers(blocks, input.element_size, uses, layout_of),
           scratch_bytes_,
           blocks.part * stride * input.element_size});
      const int64_t row = input.row.empty() ? call.sizes[0] : input.row.size();
      constexpr int64_t kLine = c10::gAlignment;
      scratch_bytes_ += kLine *
          at::divup(blocks.size(false) / call.sizes[0] * row *
                        input.element_size,
                    kLine);
    }
  }

  // In bytes.
  int64_t place_of(size_t input) const {
    return inputs_[input].place;
  }

  // Calls combine(inputs, output, is_short) for each block.
  template <typename F>
  void run(Staging staging, const F& combine) const {
    const int64_t elements = blocks_.count / blocks_.parts * blocks_.inner *
        call_.sizes[blocks_.cut];
    prepare_pages(call_.output, elements * call_.element_size);
    const Workload work{
        blocks_.count,
        /*nanoseconds_each=*/0.3 * blocks_.size(false),
        /*gain=*/1,
        threads_for_elements(elements)};
    share_out(work, [&](int64_t begin, int64_t end) {
      run_share(staging, begin, end, combine);
    });
  }

 private:
  struct Input {
    Readers readers;
    // Both count bytes. The step leads from a block to the next along the cut.
    int64_t place, step;
  };

  // Where an input's block is now, and which block its scratch memory holds.
  struct Cursor {
    const char* at = nullptr;
    const char* staged = nullptr;
    bool staged_is_short = false;
  };

  const char* find_block(size_t i, int64_t line, int64_t part) const {
    const auto& input = call_.inputs[i];
    int64_t offset = 0;
    for (size_t d = blocks_.cut + 1; d < call_.sizes.size(); ++d) {
      offset += line % call_.sizes[d] * input.strides[d];
      line /= call_.sizes[d];
    }
    return static_cast<const char*>(input.data) + offset * input.element_size +
        part * inputs_[i].step;
  }

  template <typename F>
  void run_share(Staging staging, int64_t index, int64_t end, const F& combine)
      const {
    const auto memory = c10::GetDefaultCPUAllocator()->allocate(scratch_bytes_);
    char* const scratch = static_cast<char*>(memory.get());
    const size_t count = inputs_.size();
    c10::SmallVector<Cursor, 4> cursors(count);
    c10::SmallVector<const char*, 4> dense(count);
    int64_t line = index / blocks_.parts, part = index % blocks_.parts;
    char* output = static_cast<char*>(call_.output) +
        (line * call_.sizes[blocks_.cut] + part * blocks_.part) *
            blocks_.inner * call_.element_size;
    for (; index < end; ++line, part = 0) {
      for (const int64_t first = part; part < blocks_.parts && index < end;
           ++part, ++index) {
        const bool is_short =
            part + 1 == blocks_.parts && blocks_.last != blocks_.part;
        for (size_t i = 0; i < count; ++i) {
          Cursor& cursor = cursors[i];
          cursor.at = part == first ? find_block(i, line, part)
                                    : cursor.at + inputs_[i].step;
          const BlockReader& read = inputs_[i].readers[is_short];
          char* const place = scratch + inputs_[i].place;
          dense[i] = place;
          if (staging == Staging::Output) {
            read(cursor.at, output);
          } else if (staging == Staging::IfNeeded && read.is_dense()) {
            dense[i] = cursor.at;
          } else if (
              cursor.at != cursor.staged ||
              is_short != cursor.staged_is_short) {
            read(cursor.at, place);
            cursor = {cursor.at, cursor.at, is_short};
          }
        }
        combine(dense.data(), output, is_short);
        output += blocks_.size(is_short) * call_.element_size;
      }
    }
  }

  const ElementwiseCall& call_;
  const Blocks& blocks_;
  std::vector<Input> inputs_;
  int64_t scratch_bytes_ = 0;
};

void copy(const ElementwiseCall& call) {
  const Blocks blocks(call, kUsualBlock);
  const Walk walk(call, blocks);
  const bool repeats = call.inputs[0].strides[blocks.cut] == 0;
  walk.run(
      repeats ? Staging::IfNeeded : Staging::Output,
      [&](const char* const* inputs, char* output, bool is_short) {
        if (repeats) {
          std::memmove(
              output, inputs[0], blocks.size(is_short) * call.element_size);
        }
      });
}

// The inputs' blocks lie side by side in scratch memory, from where a second
// gather deals their rows out.
void join(const ElementwiseCall& call) {
  constexpr int64_t kFewestRows = 32;
  const auto& inputs = call.inputs;
  const int64_t row = call.sizes[0], size = call.element_size;
  const Blocks blocks(call, std::max(kUsualBlock, kFewestRows * row));
  const Walk walk(call, blocks);
  const auto layout_of = [&](int64_t length) {
    const int64_t rows = blocks.inner / row * length;
    const int64_t width = inputs[0].row.size(), count = inputs.size();
    BlockLayout layout;
    if (std::all_of(inputs.begin(), inputs.end(), [&](const auto& input) {
          return input.row.size() == inputs[0].row.size();
        })) {
      const int64_t apart = walk.place_of(count - 1) / size / (count - 1);
      layout.dims = {{width, 1}, {count, apart}, {rows, width}};
      return layout;
    }
    layout.row.reserve(rows * row);
    for (int64_t r = 0; r < rows; ++r) {
      for (int64_t i = 0; i < count; ++i) {
        const int64_t own = inputs[i].row.size();
        for (int64_t e = 0; e < own; ++e) {
          layout.row.push_back(walk.place_of(i) / size + r * own + e);
        }
      }
    }
    return layout;
  };
  const Readers deal(blocks, size, blocks.count, layout_of);
  walk.run(
      Staging::Always,
      [&](const char* const* staged, char* output, bool is_short) {
        deal[is_short](staged[0], output);
      });
}

bool compute(Elementwise op, const ElementwiseCall& call) {
  const Blocks blocks(call, kUsualBlock);
  const loops::Loop loop = loops::loop_of(op, call);
  std::atomic<bool> is_exact{true};
  Walk(call, blocks)
      .run(
          Staging::IfNeeded,
          [&](const char* const* inputs, char* output, bool is_short) {
            if (!loop(inputs, output, blocks.size(is_short))) {
              is_exact.store(false, std::memory_order_relaxed);
            }
          });
  return is_exact;
}

bool elementwise(Elementwise op, const ElementwiseCall& call) {
  if (op >= Elementwise::Mask) {
    return compute(op, call);
  }
  op == Elementwise::Copy ? copy(call) : join(call);
  return true;
}

} // namespace
} // namespace at::native::batched

#endif

namespace at::native {

REGISTER_TILED_KERNEL(tiled_elementwise_stub, elementwise)

} // namespace at::native
