builtin.module attributes {stepwell.format = 1 : i64, stepwell.target = "llvm -mtriple=x86_64-linux-gnu -mcpu=x86-64"} {
  func.func @main(%x: !relay.tensor<(n)xf32>) -> !relay.tensor<(size_1)xf32> attributes {stepwell.inputs = ["x"], stepwell.outputs = ["y"]} {
    %grown = relay.loop %i < 2 carry (%s = %x) -> !relay.tensor<(size)xf32> binds ["size"] {
      %negative = relay.negative %s : !relay.tensor<(size)xf32>
      %next = relay.concat %negative, %x axis 0 : !relay.tensor<(size + n)xf32>
      relay.yield %next
    }
    %0 = relay.reduce %grown kind "sum" axes [0] : !relay.tensor<1xf32>
    %total = relay.reshape %0 : !relay.tensor<f32>
    %zero = relay.constant [0.0] : !relay.tensor<f32>
    %positive = relay.less %zero, %total : !relay.tensor<i1>
    %y = relay.if %positive -> !relay.tensor<(size_1)xf32> binds ["size_1"] {
      %t = relay.abs %grown : !relay.tensor<(size)xf32>
      relay.yield %t
    } else {
      %f = relay.negative %x : !relay.tensor<(n)xf32>
      relay.yield %f
    }
    func.return %y : !relay.tensor<(size_1)xf32>
  }
}
