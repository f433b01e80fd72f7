// Debian has no hipBLASLt. ATen's context header names this one type of it.
#pragma once

using hipblasLtHandle_t = void*;
