#define TORCH_ASSERT_NO_OPERATORS
#include <ATen/native/cpu/linalg_batched/Register.h>
#include <ATen/native/linalg_batched/kernels/Elementwise.h>

#if AT_BATCHED_LANES_ENABLED()

#include <ATen/native/cpu/linalg_batched/Gather.h>
#include <c10/util/bit_cast.h>

#include <functional>
#include <numeric>

// See Note [Elementwise ops on small matrices].

namespace at::native::batched {
namespace {

template <typename T>
using Loop = void (*)(const T*, const T*, void*, int64_t);

// The vectors are spelled out, since compilers leave a loop scalar at -O2 if
// its output may lie on an input.
template <typename T, typename F>
void loop(const T* a, const T* b, void* output, int64_t size) {
  using Result = decltype(F{}(*a, *b));
  using Reg = typename Simd<T>::Reg;
  constexpr int kLanes = Simd<T>::kLanes;
  auto* const result = static_cast<Result*>(output);
  int64_t i = 0;
  for (; i + kLanes <= size; i += kLanes) {
    Reg x, y;
    std::memcpy(&x, a + i, sizeof(x));
    std::memcpy(&y, b + i, sizeof(y));
    const auto z = F{}(x, y);
    if constexpr (std::is_same_v<Result, bool>) {
      // A comparison of vectors gives -1 for true.
      const auto flags = -__builtin_convertvector(z, Vector<int8_t, kLanes>);
      std::memcpy(result + i, &flags, sizeof(flags));
    } else {
      std::memcpy(result + i, &z, sizeof(z));
    }
  }
  for (; i < size; ++i) {
    result[i] = F{}(a[i], b[i]);
  }
}

template <typename T>
void copy_loop(const T* a, const T*, void* output, int64_t size) {
  std::memcpy(output, a, size * sizeof(T));
}

template <typename T>
struct BitwiseAnd {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

  Bits operator()(T a, T b) const {
    return c10::bit_cast<Bits>(a) & c10::bit_cast<Bits>(b);
  }
  auto operator()(typename Simd<T>::Reg a, typename Simd<T>::Reg b) const {
    return (typename Simd<T>::Bits)a & (typename Simd<T>::Bits)b;
  }
};

template <typename T>
Loop<T> loop_of(Elementwise op) {
  // In the order of the enum.
  constexpr Loop<T> kLoops[] = {
      &copy_loop<T>,
      &loop<T, BitwiseAnd<T>>,
      &loop<T, std::plus<>>,
      &loop<T, std::minus<>>,
      &loop<T, std::multiplies<>>,
      &loop<T, std::divides<>>,
      &loop<T, std::equal_to<>>,
      &loop<T, std::not_equal_to<>>,
      &loop<T, std::less<>>,
      &loop<T, std::less_equal<>>,
      &loop<T, std::greater<>>,
      &loop<T, std::greater_equal<>>};
  return kLoops[static_cast<int>(op)];
}

// A block has the whole of each dimension before `cut`, and a part of that one.
struct Blocks {
  size_t cut = 1;
  // The number of elements before `cut`.
  int64_t inner;
  // The size of a part, the number of parts, and the size of the last.
  int64_t part, parts, last;
  int64_t count;

  explicit Blocks(const ElementwiseCall& call) : inner(call.dims[0].size) {
    // A whole matrix may be larger than the usual block, so that it is
    // transposed in one piece.
    constexpr int64_t kUsual = 512, kLargestMatrix = 4096, kFewestRows = 8;
    const auto& dims = call.dims;
    const bool transposes =
        inner >= 4 && std::max(dims[0].strides[0], dims[0].strides[1]) > 1;
    while (cut + 1 < dims.size() &&
           inner * dims[cut].size <=
               (cut == 1 && transposes ? kLargestMatrix : kUsual)) {
      inner *= dims[cut++].size;
    }
    const int64_t size = dims[cut].size;
    const bool cuts_rows = cut == 1 && inner * kFewestRows <= 2 * kUsual;
    part = std::min(
        size, std::max<int64_t>(kUsual / inner, cuts_rows ? kFewestRows : 1));
    // Parts of whole vectors keep the loop aligned, and leave it no tail.
    constexpr int64_t kWidestVector = 16;
    const int64_t step = kWidestVector / std::gcd(inner, kWidestVector);
    if (step < part && part < size) {
      part -= part % step;
    }
    count = parts = at::divup(size, part);
    last = size - (parts - 1) * part;
    for (size_t d = cut + 1; d < dims.size(); ++d) {
      count *= dims[d].size;
    }
  }
};

template <typename T>
struct Operand {
  const T* data = nullptr;
  // Whether a block lies in memory as the output's does.
  bool dense = true;
  // For a usual block, and for the last along the cut.
  Gather<T> gathers[2];

  Operand(const ElementwiseCall& call, const Blocks& blocks, int which)
      : data(static_cast<const T*>(call.inputs[which])) {
    typename Gather<T>::Dims dims;
    int64_t size = 1;
    for (size_t d = 0; data && d <= blocks.cut; ++d) {
      const int64_t stride = call.dims[d].strides[which],
                    length = d < blocks.cut ? call.dims[d].size : blocks.part;
      dense = dense && (stride == size || length == 1);
      size *= length;
      dims.push_back({length, stride});
    }
    if (!dense) {
      gathers[0] = Gather<T>(dims);
      if (blocks.last != blocks.part) {
        dims.back().size = blocks.last;
        gathers[1] = Gather<T>(dims);
      }
    }
  }
};

// One thread's copy of a block of an operand.
template <typename T>
class Stage {
 public:
  Stage(const Operand<T>& operand, T* buffer)
      : operand_(operand), buffer_(buffer) {}

  // A broadcast block is gathered only once.
  const T* block(int64_t offset, bool is_short) {
    if (operand_.dense) {
      return operand_.data + offset;
    }
    if (offset != offset_ || is_short != is_short_) {
      operand_.gathers[is_short](operand_.data + offset, buffer_);
      offset_ = offset;
      is_short_ = is_short;
    }
    return buffer_;
  }

 private:
  const Operand<T>& operand_;
  T* buffer_;
  int64_t offset_ = -1;
  bool is_short_ = false;
};

template <typename T>
void run(Elementwise op, const ElementwiseCall& call) {
  const Blocks blocks(call);
  const Operand<T> first(call, blocks, 0), second(call, blocks, 1);
  const Loop<T> loop = loop_of<T>(op);
  const auto& cut = call.dims[blocks.cut];
  const int64_t block_size = blocks.inner * blocks.part,
                line_size = blocks.inner * cut.size,
                output_size = op >= Elementwise::Equal ? 1 : sizeof(T);
  const bool gathers_into_output =
      op == Elementwise::Copy && !first.dense && cut.strides[0] != 0;
  const int64_t elements = blocks.count / blocks.parts * line_size;
  prepare_pages(call.output, elements * output_size);

  const Workload work{
      blocks.count,
      /*nanoseconds_each=*/0.3 * block_size,
      /*gain=*/1,
      threads_for_elements(elements)};
  share_out(work, [&](int64_t index, int64_t end) {
    const auto memory =
        c10::GetDefaultCPUAllocator()->allocate(2 * block_size * sizeof(T));
    T* const scratch = static_cast<T*>(memory.get());
    Stage<T> a(first, scratch), b(second, scratch + block_size);
    int64_t line = index / blocks.parts, part = index % blocks.parts;
    for (; index < end; ++line, part = 0) {
      int64_t offsets[2] = {0, 0}, rest = line;
      for (size_t d = blocks.cut + 1; d < call.dims.size(); ++d) {
        const auto& dim = call.dims[d];
        offsets[0] += rest % dim.size * dim.strides[0];
        offsets[1] += rest % dim.size * dim.strides[1];
        rest /= dim.size;
      }
      for (; part < blocks.parts && index < end; ++part, ++index) {
        const int64_t at = part * blocks.part;
        const bool is_short = at + blocks.part > cut.size;
        void* const output = static_cast<char*>(call.output) +
            (line * line_size + at * blocks.inner) * output_size;
        const int64_t in_first = offsets[0] + at * cut.strides[0];
        if (gathers_into_output) {
          first.gathers[is_short](
              first.data + in_first, static_cast<T*>(output));
        } else {
          loop(
              a.block(in_first, is_short),
              b.block(offsets[1] + at * cut.strides[1], is_short),
              output,
              is_short ? blocks.inner * blocks.last : block_size);
        }
      }
    }
  });
}

void elementwise(Elementwise op, const ElementwiseCall& call) {
  call.element_size == 4 ? run<float>(op, call) : run<double>(op, call);
}

} // namespace
} // namespace at::native::batched

#endif

namespace at::native {

REGISTER_TILED_KERNEL(tiled_elementwise_stub, elementwise)

} // namespace at::native
