// dynamic_copula with its normal copula, and t or normal shocks.
data {
  int days;
  array[2] vector[days] r;
  vector[2] average;
  vector[2] sample_sd;
  int<lower=0, upper=1> heavy;
}
parameters {
  vector[2] mean_z;
  vector<lower=0, upper=1>[2] persistence;
  vector<lower=0, upper=1>[2] news_share;
  vector<lower=0>[2] long_run;
  vector<lower=0>[2 * heavy] nu_excess;
  real level;
  real<lower=0> reaction;
  real<lower=0, upper=1> memory;
}
model {
  array[2] vector[days] q;
  for (j in 1:2) {
    real m = 0.1 * sample_sd[j] * mean_z[j];
    real omega = (1 - persistence[j]) * long_run[j];
    real arch = persistence[j] * news_share[j];
    real garch = persistence[j] - arch;
    vector[days] shock = r[j] - m;
    vector[days] news = omega + arch * square(shock);
    vector[days] h;
    h[1] = omega + persistence[j] * (square(sample_sd[j]) + square(average[j] - m));
    for (t in 2:days) h[t] = fma(garch, h[t - 1], news[t - 1]);
    if (heavy) {
      real nu = 2 + nu_excess[j];
      vector[days] scale = sqrt(h * (nu_excess[j] / nu));
      vector[days] x = shock ./ scale;
      shock ~ student_t(nu, 0, scale);
      for (t in 1:days) q[j, t] = (x[t] > 0 ? -1 : 1) * inv_Phi(student_t_cdf(-abs(x[t]) | nu, 0, 1));
    } else {
      vector[days] scale = sqrt(h);
      q[j] = shock ./ scale;
      shock ~ normal(0, scale);
    }
  }
  vector[days] product = q[1] .* q[2];
  vector[days] push = reaction * (product - tanh(level));
  vector[days] drift;
  drift[1] = 0;
  for (t in 2:days) drift[t] = fma(memory, drift[t - 1], push[t - 1]);
  vector[days] rho = tanh(level + drift);
  vector[days] squared = square(rho);
  target += -0.5 * sum(log1m(squared) + (squared .* (square(q[1]) + square(q[2])) - 2 * rho .* product) ./ (1 - squared));
  mean_z ~ std_normal();
  persistence ~ beta(20, 1.5);
  news_share ~ beta(2, 12);
  long_run ~ lognormal(2 * log(sample_sd), 0.5);
  nu_excess ~ gamma(2, 0.1);
  level ~ std_normal();
  reaction ~ normal(0, 0.1);
  memory ~ beta(20, 1.5);
}
generated quantities {
  vector[7] judged = append_row(append_row(persistence, persistence .* news_share), [level, reaction, memory]');
}
