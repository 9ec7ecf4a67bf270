// Comes before glibc's file of this name, to leave out C23's functions. CUDA declares some of them itself, and before
// 13.2 in ways that conflict: `sinpi` from glibc 2.41, and `rsqrt` from 2.42. Undefining _GNU_SOURCE would hide them
// too, but breaks <mutex>. There is no guard, as <math.h> includes this once for each type.
#pragma GCC system_header

#pragma push_macro("__GLIBC_USE_IEC_60559_FUNCS_EXT_C23")
#undef __GLIBC_USE_IEC_60559_FUNCS_EXT_C23
#define __GLIBC_USE_IEC_60559_FUNCS_EXT_C23 0
#include_next <bits/mathcalls.h>
#pragma pop_macro("__GLIBC_USE_IEC_60559_FUNCS_EXT_C23")
