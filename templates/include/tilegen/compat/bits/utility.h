// Comes before libstdc++'s file of this name, to turn off what libstdc++ 16 takes from later standards even in C++17,
// and nvcc cannot parse: C++26's structured bindings under Clang 21, and C++23's explicit `this` under GCC.
#pragma GCC system_header

#pragma push_macro("__cpp_structured_bindings")
#undef __cpp_structured_bindings
#include_next <bits/utility.h>
#pragma pop_macro("__cpp_structured_bindings")

#undef _GLIBCXX_EXPLICIT_THIS_PARAMETER
