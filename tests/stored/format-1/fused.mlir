builtin.module attributes {stepwell.format = 1 : i64, stepwell.weights = "relay.mlir.safetensors", stepwell.target = "llvm -mtriple=x86_64-linux-gnu"} {
  func.func private @fused_pack_packed_conv_add_relu(%in0: !relay.tensor<1x3x12x12xf32>, %in1: !relay.tensor<3x3x3x3x4xf32>, %in2: !relay.tensor<1x3x1x1x4xf32>) -> !relay.tensor<1x3x12x12x4xf32> {
    %0 = relay.pack %in0 axes [1] blocks [4] : !relay.tensor<1x1x12x12x4xf32>
    %1 = relay.packed_conv %0, %in1 strides [1, 1] dilations [1, 1] pads [1, 1, 1, 1] groups 1 : !relay.tensor<1x3x12x12x4xf32>
    %2 = relay.add %1, %in2 : !relay.tensor<1x3x12x12x4xf32>
    %3 = relay.relu %2 : !relay.tensor<1x3x12x12x4xf32>
    func.return %3 : !relay.tensor<1x3x12x12x4xf32>
  }
  func.func private @fused_max_pool(%in0: !relay.tensor<1x3x12x12x4xf32>) -> !relay.tensor<1x3x6x6x4xf32> {
    %0 = relay.max_pool %in0 kernel [2, 2] strides [2, 2] dilations [1, 1] pads [0, 0, 0, 0] : !relay.tensor<1x3x6x6x4xf32>
    func.return %0 : !relay.tensor<1x3x6x6x4xf32>
  }
  func.func private @fused_reduce_divide(%in0: !relay.tensor<1x3x6x6x4xf32>) -> !relay.tensor<1x3x1x1x4xf32> {
    %0 = relay.constant [36.0] : !relay.tensor<f32>
    %1 = relay.reduce %in0 kind "sum" axes [2, 3] : !relay.tensor<1x3x1x1x4xf32>
    %2 = relay.divide %1, %0 : !relay.tensor<1x3x1x1x4xf32>
    func.return %2 : !relay.tensor<1x3x1x1x4xf32>
  }
  func.func private @fused_packed_matmul_add(%in0: !relay.tensor<1x12xf32>, %in1: !relay.tensor<2x12x4xf32>, %in2: !relay.tensor<1x2x4xf32>) -> !relay.tensor<1x2x4xf32> {
    %0 = relay.packed_matmul %in0, %in1 : !relay.tensor<1x2x4xf32>
    %1 = relay.add %0, %in2 : !relay.tensor<1x2x4xf32>
    func.return %1 : !relay.tensor<1x2x4xf32>
  }
  func.func private @fused_unpack(%in0: !relay.tensor<1x2x4xf32>) -> !relay.tensor<1x5xf32> {
    %0 = relay.unpack %in0 axes [1] : !relay.tensor<1x5xf32>
    func.return %0 : !relay.tensor<1x5xf32>
  }
  func.func private @fused_softmax(%in0: !relay.tensor<1x5xf32>) -> !relay.tensor<1x5xf32> {
    %0 = relay.softmax %in0 axis 1 : !relay.tensor<1x5xf32>
    func.return %0 : !relay.tensor<1x5xf32>
  }
  func.func @main(%data: !relay.tensor<1x3x12x12xf32>) -> !relay.tensor<1x5xf32> attributes {stepwell.inputs = ["data"], stepwell.outputs = ["softmax7"]} {
    %0 = relay.param "conv.weight" : !relay.tensor<3x3x3x3x4xf32>
    %1 = relay.param "bn.bias" : !relay.tensor<1x3x1x1x4xf32>
    %relu2 = relay.call @fused_pack_packed_conv_add_relu(%data, %0, %1) : !relay.tensor<1x3x12x12x4xf32>
    %maxpool3 = relay.call @fused_max_pool(%relu2) : !relay.tensor<1x3x6x6x4xf32>
    %globalaveragepool4 = relay.call @fused_reduce_divide(%maxpool3) : !relay.tensor<1x3x1x1x4xf32>
    %flatten5 = relay.reshape %globalaveragepool4 : !relay.tensor<1x12xf32>
    %2 = relay.param "fc.weight" : !relay.tensor<2x12x4xf32>
    %3 = relay.param "fc.bias" : !relay.tensor<1x2x4xf32>
    %fc = relay.call @fused_packed_matmul_add(%flatten5, %2, %3) : !relay.tensor<1x2x4xf32>
    %fc_1 = relay.call @fused_unpack(%fc) : !relay.tensor<1x5xf32>
    %softmax7 = relay.call @fused_softmax(%fc_1) : !relay.tensor<1x5xf32>
    func.return %softmax7 : !relay.tensor<1x5xf32>
  }
  relay.prepare {
    %conv.weight = relay.weight "conv.weight" : !relay.tensor<12x3x3x3xf32>
    %bn.weight = relay.weight "bn.weight" : !relay.tensor<12xf32>
    %bn.bias = relay.weight "bn.bias" : !relay.tensor<12xf32>
    %bn.running_mean = relay.weight "bn.running_mean" : !relay.tensor<12xf32>
    %bn.running_var = relay.weight "bn.running_var" : !relay.tensor<12xf32>
    %0 = relay.constant [1.0e-05] : !relay.tensor<f32>
    %1 = relay.add %bn.running_var, %0 : !relay.tensor<12xf32>
    %2 = relay.sqrt %1 : !relay.tensor<12xf32>
    %3 = relay.divide %bn.weight, %2 : !relay.tensor<12xf32>
    %4 = relay.multiply %bn.running_mean, %3 : !relay.tensor<12xf32>
    %5 = relay.subtract %bn.bias, %4 : !relay.tensor<12xf32>
    %6 = relay.reshape %3 : !relay.tensor<12x1x1x1xf32>
    %7 = relay.multiply %conv.weight, %6 : !relay.tensor<12x3x3x3xf32>
    %8 = relay.transpose %7 axes [0, 2, 3, 1] : !relay.tensor<12x3x3x3xf32>
    %9 = relay.pack %8 axes [0] blocks [4] : !relay.tensor<3x3x3x3x4xf32>
    relay.define_param "conv.weight" = %9
    %10 = relay.reshape %5 : !relay.tensor<1x3x1x1x4xf32>
    relay.define_param "bn.bias" = %10
    %fc.weight = relay.weight "fc.weight" : !relay.tensor<5x12xf32>
    %fc.bias = relay.weight "fc.bias" : !relay.tensor<5xf32>
    %11 = relay.pack %fc.weight axes [0] blocks [4] : !relay.tensor<2x12x4xf32>
    relay.define_param "fc.weight" = %11
    %12 = relay.reshape %fc.bias : !relay.tensor<1x5xf32>
    %13 = relay.pack %12 axes [1] blocks [4] : !relay.tensor<1x2x4xf32>
    relay.define_param "fc.bias" = %13
  }
}
