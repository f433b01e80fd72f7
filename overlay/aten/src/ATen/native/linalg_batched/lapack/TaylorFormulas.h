#pragma once

#include <array>

// Taylor polynomials of exp(X) - I that take few matrix products. Their form is
// that of Sastre, "Efficient evaluation of matrix polynomials" (2018), and of
// Bader, Blanes and Casas, "Computing the matrix exponential with an optimized
// Taylor polynomial approximation" (2019):
//
//   stage 0:  M
//   stage 1:  Y = L R + M
//   stage 2:  (Y + P) Y + k Y + Q
//
// L, R, M, P and Q are combinations of X, X^2, X^3 and X^6. The numbers come
// from equating the coefficients with those of the series. Of the real
// solutions, these have the least cancellation.

namespace at::native::batched {

struct TaylorFormula {
  // Up to these 1-norms of X, the terms that are left out are below rounding.
  double single_norm, double_norm;
  // How many of the four powers it needs, and its last stage.
  int powers, stage;
  // The factors of the powers in M, L, R, P and Q.
  std::array<std::array<double, 4>, 5> factors;
  double k;
};

// The degrees are 1, 2, 4, 8, 12 and 18, and each takes one more product than
// the one before. In single precision, a squaring gains as much as the last.
constexpr TaylorFormula kTaylorFormulas[] = {
    {1.2e-7, 2.3e-16, 1, 0, {{{1}}}, 0},
    {6e-4, 2.6e-8, 2, 0, {{{1, 0.5}}}, 0},
    {0.052, 3.4e-4, 2, 1, {{{1, 0.5}, {0, 1}, {1.0 / 6, 1.0 / 24}}}, 0},
    {0.59,
     0.05,
     2,
     2,
     {{{0, 0.12255211501120747},
       {0, 1},
       {0.019920476822239894, 0.004980119205559973},
       {0.8765009801785554, -0.04589946180001601},
       {1, 0.13549236135285064}}},
     2.9743072048476265},
    {1.51,
     0.3,
     3,
     2,
     {{{0, -0.038063431169682894, -0.017732587452050738},
       {0, 0, 1},
       {-0.0021931723165325634, -0.0002741465395665704, -4.569108992776174e-05},
       {-1.3093238729699403, -0.1574459893713522, 0.0014710039978467423},
       {1, 0.3089652732634183, 0.02783207597700284}}},
     -5.018851975928506},
    {0,
     1.1,
     4,
     2,
     {{{0.06764045190713819,
        -0.06759613017704597,
        -0.029555257042931552,
        1.391802575160607e-05},
       {-1.4059892894192667e-06,
        -1.1247914315354133e-07,
        -1.2497682572615703e-08},
       {0, 6591.375, 1209, 1},
       {-1.680158138789062,
        -0.05717798464788655,
        0.0069821012248805206,
        -3.3497501708607054e-05},
       {0.24591022090110864,
        1.3626670832081904,
        0.4989210256916943,
        -0.0006409274300585366}}},
     11.148502971774368}};

} // namespace at::native::batched
