# Regression on a table with holes, numbers of all sizes, and a column of text: synthetic house prices.
# The medians, the scales and the districts are learnt from the training rows, and kept in the checkpoint.
feeds:
  numbers: {columns: [area, built, garden], missing: median, scale: standard}
  district: {column: district, vocabulary: learn, unknown: true}
  y: {column: price}
batch: {file: houses.csv, feeds: [numbers, district, y], size: 32, shuffle: true}
ops:
  features: Concat(1, [numbers, nn.Embedding(district, district.size, 3)])
  price: 300 + 100 * nn.Dense(features, 1)[:, 0]
  loss: Mean((price - y) ** 2)
  rmse: Sqrt(loss)
  train: {op: Minimize, loss: loss, optimizer: Adam, lr: 2e-2}
outputs: [rmse]
validate: {every: epoch, holdout: 0.2, minimize: rmse, patience: 5}
