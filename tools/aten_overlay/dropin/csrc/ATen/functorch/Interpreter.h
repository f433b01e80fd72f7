// Stands in for torch's header of this name, which in later releases includes a
// JSON library that their wheels leave out. TensorWrapper.h includes it, and
// needs only this declaration.
#pragma once

namespace at::functorch {
struct Interpreter;
} // namespace at::functorch
