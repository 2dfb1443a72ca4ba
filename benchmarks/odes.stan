// ode_calibration's example, under its default priors and Stan's default tolerances of 1e-6.
functions {
  vector predation(real t, vector z, real a, real b, real c, real d) {
    return [(a - b * z[2]) * z[1], (d * z[1] - c) * z[2]]';
  }
}
data {
  int years;
  array[years - 1] real times;
  matrix[years, 2] pelts;
}
parameters {
  vector<lower=0>[4] theta;
  vector<lower=0>[2] initial;
  vector<lower=0>[2] sigma;
}
model {
  array[years - 1] vector[2] z
      = ode_rk45(predation, initial, 0, times, theta[1], theta[2], theta[3], theta[4]);
  theta ~ lognormal(log([1, 0.05, 1, 0.05]'), 1);
  initial ~ lognormal(log(pelts[1]'), 1);
  sigma ~ normal(0, 0.5);
  pelts[1] ~ lognormal(log(initial), sigma);
  for (k in 1 : 2) {
    pelts[2 : , k] ~ lognormal(log(z[ : , k]), sigma[k]);
  }
}
generated quantities {
  vector[8] judged = append_row(theta, append_row(initial, sigma));
}
