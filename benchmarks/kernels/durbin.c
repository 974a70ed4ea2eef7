/* Solves T y = -r, where T is the symmetric Toeplitz matrix with first row 1, r[0], r[1], ... */

#ifndef N
#define N 30000
#endif

void kernel_durbin(double r[N], double y[N]) {
  double next[N];
  double reflection = -r[0], error = 1;
  y[0] = reflection;
  for (int k = 1; k < N; k++) {
    error *= 1 - reflection * reflection;
    double sum = 0;
    for (int i = 0; i < k; i++)
      sum += r[k - 1 - i] * y[i];
    reflection = -(r[k] + sum) / error;
    for (int i = 0; i < k; i++)
      next[i] = y[i] + reflection * y[k - 1 - i];
    for (int i = 0; i < k; i++)
      y[i] = next[i];
    y[k] = reflection;
  }
}
