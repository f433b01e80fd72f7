// The dispatcher registrations.
#include "../FactorizationHooks.cpp"
#include "../Install.cpp"
#include "../Lapack.cpp"
#include "../LuHooks.cpp"
#include "../ProductHooks.cpp"
#include "../SharedHooks.cpp"
#include "../SolverHooks.cpp"
