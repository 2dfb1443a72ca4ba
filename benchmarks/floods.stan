// flood_frequency at one site, under its default priors, with or without sigma's bound.
data {
  int years;
  vector[years] peak;
  real middle;
  int walled;
}
transformed data {
  real s = sd(peak);
  vector[years] z = (peak - middle) / s;
  real top = max(z);
  real bottom = min(z);
}
parameters {
  real<lower=-0.5, upper=0.5> xi;
  real mu;
  real<lower=walled * max([0, -xi * (top - mu), xi * (mu - bottom)])> sigma;
}
model {
  vector[years] y = log1p((z - mu) * (xi / sigma)) / xi;
  target += -years * log(sigma) - (1 + xi) * sum(y) - sum(exp(-y));
  target += beta_lupdf(xi + 0.5 | 9, 6);
  mu ~ normal(0, 2);
  sigma ~ lognormal(0, 1);
}
generated quantities {
  real level = mu + sigma / xi * expm1(-xi * log(-log(0.99)));
  vector[4] judged = [middle + s * mu, s * sigma, xi, middle + s * level]';
}
