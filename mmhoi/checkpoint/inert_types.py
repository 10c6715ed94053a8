"""The parts of MMDetection 3.3 and MMCV 2.1 that a checkpoint may name.

They are inert: their constructors only store numbers and build other parts. Add a name only after
reading its constructor: others evaluate strings (`CameraMotionCompensation`), run a config file
(`KnowledgeDistillationSingleStageDetector`), unpickle a path (`LAD`) or download (`GLIP`).
"""

_TYPES = {
    "detectors": """
        ATSS AutoAssign BoxInst CascadeRCNN CenterNet CondInst ConditionalDETR CornerNet CrowdDet
        DABDETR DDOD DDQDETR DETR DINO DeformableDETR FCOS FOVEA FSAF FasterRCNN GFL GridRCNN
        HybridTaskCascade MaskRCNN MaskScoringRCNN NASFCOS PAA PointRend QueryInst RTMDet
        RepPointsDetector RetinaNet SCNet SingleStageDetector SparseRCNN TOOD TridentFasterRCNN
        TwoStageDetector VFNet YOLACT YOLOF YOLOV3 YOLOX""",
    "preprocessors": """
        BatchFixedSizePad BatchResize BatchSyncRandomResize BoxInstDataPreprocessor
        DetDataPreprocessor""",
    "backbones": """
        CSPDarknet CSPNeXt Darknet DetectoRS_ResNet EfficientNet HRNet HourglassNet MobileNetV2
        PyramidVisionTransformer PyramidVisionTransformerV2 RegNet Res2Net ResNeSt ResNeXt ResNet
        ResNetV1d SSDVGG SwinTransformer TridentResNet""",
    "necks": """
        BFP CSPNeXtPAFPN CTResNetNeck ChannelMapper DilatedEncoder DyHead FPG FPN FPN_CARAFE HRFPN
        NASFCOS_FPN NASFPN PAFPN RFP SSDNeck YOLOV3Neck YOLOXPAFPN""",
    "dense heads": """
        ATSSHead AutoAssignHead BoxInstBboxHead BoxInstMaskHead CascadeRPNHead CenterNetHead
        CenterNetUpdateHead CentripetalHead CondInstBboxHead CondInstMaskHead ConditionalDETRHead
        CornerHead DABDETRHead DDODHead DDQDETRHead DETRHead DINOHead DeformableDETRHead
        EmbeddingRPNHead FCOSHead FSAFHead FoveaHead FreeAnchorRetinaHead GARPNHead GARetinaHead
        GFLHead NASFCOSHead PAAHead PISARetinaHead PISASSDHead RPNHead RTMDetHead RTMDetInsSepBNHead
        RTMDetSepBNHead RepPointsHead RetinaHead RetinaSepBNHead SABLRetinaHead SSDHead
        StageCascadeRPNHead TOODHead VFNetHead YOLACTHead YOLACTProtonet YOLOFHead YOLOV3Head
        YOLOXHead""",
    "RoI heads": """
        BBoxHead CascadeRoIHead CoarseMaskHead ConvFCBBoxHead DIIHead DoubleConvFCBBoxHead
        DoubleHeadRoIHead DynamicConv DynamicMaskHead DynamicRoIHead FCNMaskHead FeatureRelayHead
        FusedSemanticHead GenericRoIExtractor GlobalContextHead GridHead GridRoIHead HTCMaskHead
        HybridTaskCascadeRoIHead MaskIoUHead MaskPointHead MaskScoringRoIHead MultiInstanceBBoxHead
        MultiInstanceRoIHead PISARoIHead PointRendRoIHead ResLayer SABLHead SCNetBBoxHead
        SCNetMaskHead SCNetRoIHead SCNetSemanticHead Shared2FCBBoxHead Shared4Conv1FCBBoxHead
        SingleRoIExtractor SparseRoIHead StandardRoIHead TridentRoIHead""",
    "anchors and coders": """
        AnchorGenerator BucketingBBoxCoder DeltaXYWHBBoxCoder DistancePointBBoxCoder
        MlvlPointGenerator SSDAnchorGenerator TBLRBBoxCoder YOLOAnchorGenerator YOLOBBoxCoder""",
    "losses": """
        AssociativeEmbeddingLoss BalancedL1Loss BoundedIoULoss CIoULoss CrossEntropyLoss DIoULoss
        DiceLoss DistributionFocalLoss FocalLoss GHMC GHMR GIoULoss GaussianFocalLoss IoULoss L1Loss
        MSELoss QualityFocalLoss SmoothL1Loss VarifocalLoss""",
    "layers": """
        BN BN2d ContextBlock Conv Conv2d ConvAWS ConvModule ConvWS DCN DCNv2 GELU GN
        GeneralizedAttention HSigmoid HSwish LN LeakyReLU Linear PReLU ReLU ReLU6 SAC SiLU Sigmoid
        Swish SyncBN bilinear carafe deconv nearest""",
    "ops": """
        DeformRoIPoolPack ModulatedDeformRoIPoolPack RoIAlign SimpleRoIAlign nms soft_nms""",
    "test pipelines": """
        FixScaleResize FixShapeResize LoadAnnotations LoadImageFromFile LoadImageFromNDArray
        PackDetInputs Pad RandomCenterCropPad Resize""",
    "colours": """
        AutoContrast Brightness Color Contrast Equalize Invert PhotoMetricDistortion Posterize
        RandomGrayscale Sharpness Solarize YOLOXHSVRandomAug""",
    "kinds that FPG and Cascade RPN look up themselves": """
        conv dilation interpolation_conv last_conv offset""",
}
INERT_TYPES = frozenset(name for names in _TYPES.values() for name in names.split())

# The settings that choose among fixed words. No other may hold a string, since some, such as
# `padding_mode` and `conv_type`, are handed to a registry, which imports what it does not know.
_CHOICES = """
    add_extra_convs aggregation anchor_type arch attention_type backend block box_type color_type
    conv_bias covariance_type fusion_types imdecode_backend interpolation meta_keys method mode
    order paths pool_mode pooling_type position query_scale_type reduction refine_type style
    test_pad_mode transform_method"""
INERT_CHOICES = frozenset(_CHOICES.split())
