# Matrix factorisation with biases and sparse Adagrad, on synthetic ratings.
# Each row starts with a user's number, an item's number and a rating.
variables:
  p: {shape: [users, rank], init: {normal: 0.05}}
  q: {shape: [items, rank], init: {normal: 0.05}}
  user_bias: {shape: [users]}
  item_bias: {shape: [items]}
  mean: 3.0
feeds:
  users: 100 # One more than the largest number.
  items: 80
  rank: 4
  lr: 0.1
  l2: 0.02
  user: {column: 0}
  item: {column: 1}
  rating: {column: 2}
batch: {file: ratings_train.csv, feeds: [user, item, rating], size: 50, shuffle: true}
ops:
  bias: user_bias[user] + item_bias[item]
  predicted: mean + bias + Sum(p[user] * q[item], 1)
  error: (predicted - rating) ** 2
  penalty: Sum(p[user] ** 2 + q[item] ** 2, 1) + user_bias[user] ** 2 + item_bias[item] ** 2
  rmse: Sqrt(Mean(error))
  train: {op: Minimize, loss: Sum(error + l2 * penalty), optimizer: Adagrad, lr: lr}
outputs: [rmse]
validate: {every: 320, file: ratings_test.csv}
