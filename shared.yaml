
variables: {total: {init: 0, dtype: int64}}
feeds: {x: [1, 2, 3]}
batch: {feeds: [x], size: 3}
ops: {add: "AssignAddVariableOp(total, Sum(x))"}
