# OpenMMLab's model index. Only `default` and `layout` come with weights; each README has the figures.
Collections:
  - Name: Vision-language
    README: docs/default-model.md
  - Name: ADG
    README: docs/three-branch.md
    Paper:
      Title: Novel Human-Object Interaction Detection via Adversarial Domain Generalization
      URL: https://arxiv.org/abs/2005.11406
  - Name: VS-GATs
    README: docs/results.md
    Paper:
      Title: Visual-Semantic Graph Attention Networks for Human-Object Interaction Detection
      URL: https://arxiv.org/abs/2001.02302
  - Name: UPT
    README: docs/models.md
    Paper:
      Title: Efficient Two-Stage Detection of Human-Object Interactions with a Novel Unary-Pairwise Transformer
      URL: https://arxiv.org/abs/2112.01838
  - Name: PViC
    README: docs/models.md
    Paper:
      Title: Exploring Predicate Visual Context in Detecting of Human-Object Interactions
      URL: https://arxiv.org/abs/2308.06202
  - Name: QPIC
    README: docs/models.md
    Paper:
      Title: "QPIC: Query-Based Pairwise Human-Object Interaction Detection with Image-Wide Contextual Information"
      URL: https://arxiv.org/abs/2103.05399
  - Name: Unseen combinations
    README: docs/generalization.md

Models:
  - Name: default
    In Collection: Vision-language
    Config: configs/language/default.py
    Metadata:
      Training Data: HICO-DET train and V-COCO trainval, labels only
    Weights: mmhoi/apis/default.pth
  - Name: layout
    In Collection: VS-GATs
    Config: configs/layout/vsgat_shipped.py
    Metadata:
      Training Data: HICO-DET train, labels only
    Weights: mmhoi/apis/layout.pth
  - Name: language_hico
    In Collection: Vision-language
    Config: configs/language/hico.py
    Metadata:
      Training Data: HICO-DET
  - Name: language_rf_uc
    In Collection: Vision-language
    Config: configs/language/rf_uc.py
    Metadata:
      Training Data: HICO-DET, zero-shot RF-UC
  - Name: language_nf_uc
    In Collection: Vision-language
    Config: configs/language/nf_uc.py
    Metadata:
      Training Data: HICO-DET, zero-shot NF-UC
  - Name: language_uo
    In Collection: Vision-language
    Config: configs/language/uo.py
    Metadata:
      Training Data: HICO-DET, zero-shot UO
  - Name: language_uv
    In Collection: Vision-language
    Config: configs/language/uv.py
    Metadata:
      Training Data: HICO-DET, zero-shot UV
  - Name: baseline_r50
    In Collection: ADG
    Config: configs/baseline_r50.py
    Metadata:
      Training Data: HICO-DET, novel split
  - Name: deepc_r50
    In Collection: ADG
    Config: configs/deepc_r50.py
    Metadata:
      Training Data: HICO-DET, novel split
  - Name: adg_kld_r50
    In Collection: ADG
    Config: configs/adg_kld_r50.py
    Metadata:
      Training Data: HICO-DET, novel split
  - Name: cadg_kld_r50
    In Collection: ADG
    Config: configs/cadg_kld_r50.py
    Metadata:
      Training Data: HICO-DET, novel split
  - Name: cadg_jsd_r50
    In Collection: ADG
    Config: configs/cadg_jsd_r50.py
    Metadata:
      Training Data: HICO-DET, novel split
  - Name: baseline_r50_hico
    In Collection: ADG
    Config: configs/baseline_r50_hico.py
    Metadata:
      Training Data: HICO-DET
  - Name: cadg_jsd_detr_r50
    In Collection: ADG
    Config: configs/detr/cadg_jsd_detr_r50.py
    Metadata:
      Training Data: HICO-DET, novel split
  - Name: cadg_jsd_small
    In Collection: ADG
    Config: configs/detr/cadg_jsd_small.py
    Metadata:
      Training Data: A few hundred photographs
  - Name: vsgat_r50
    In Collection: VS-GATs
    Config: configs/vsgat_r50.py
    Metadata:
      Training Data: HICO-DET
  - Name: vsgat_detr_r50
    In Collection: VS-GATs
    Config: configs/detr/vsgat_detr_r50.py
    Metadata:
      Training Data: HICO-DET
  - Name: vsgat_r50_vcoco
    In Collection: VS-GATs
    Config: configs/vcoco/vsgat_r50.py
    Metadata:
      Training Data: V-COCO
  - Name: vsgat_layout_small
    In Collection: VS-GATs
    Config: configs/layout/vsgat_small.py
    Metadata:
      Training Data: A few hundred photographs
  - Name: upt_r50_hico
    In Collection: UPT
    Config: configs/upt/upt_r50_hico.py
    Metadata:
      Training Data: HICO-DET
  - Name: upt_r50_vcoco
    In Collection: UPT
    Config: configs/upt/upt_r50_vcoco.py
    Metadata:
      Training Data: V-COCO
  - Name: upt_small
    In Collection: UPT
    Config: configs/upt/upt_small.py
    Metadata:
      Training Data: A few hundred photographs
  - Name: upt_cadg_jsd_r50
    In Collection: UPT
    Config: configs/upt/upt_cadg_jsd_r50.py
    Metadata:
      Training Data: HICO-DET, novel split
  - Name: pvic_r50_hico
    In Collection: PViC
    Config: configs/pvic/pvic_r50_hico.py
    Metadata:
      Training Data: HICO-DET
  - Name: pvic_r50_vcoco
    In Collection: PViC
    Config: configs/pvic/pvic_r50_vcoco.py
    Metadata:
      Training Data: V-COCO
  - Name: pvic_small
    In Collection: PViC
    Config: configs/pvic/pvic_small.py
    Metadata:
      Training Data: A few hundred photographs
  - Name: qpic_r50_hico
    In Collection: QPIC
    Config: configs/qpic/qpic_r50_hico.py
    Metadata:
      Training Data: HICO-DET
  - Name: qpic_scenes
    In Collection: QPIC
    Config: configs/scenes/qpic.py
    Metadata:
      Training Data: Generated scenes
  - Name: unseen_layout
    In Collection: Unseen combinations
    Config: configs/layout/unseen.py
    Metadata:
      Training Data: HICO-DET, novel split, labels only
  - Name: unseen_r50
    In Collection: Unseen combinations
    Config: configs/unseen_r50.py
    Metadata:
      Training Data: HICO-DET, novel split
  - Name: unseen_language
    In Collection: Unseen combinations
    Config: configs/language/unseen.py
    Metadata:
      Training Data: HICO-DET, novel split
